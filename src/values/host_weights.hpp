#pragma once

#include <cstdint>
#include <map>

namespace memgauge::values {

/// Bytes of host memory.
struct Range {
  std::uint64_t address = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const { return address + size; }
};

/// The CPU tensors that hold a model's weights, and which of their bytes are *absent*: never
/// downloaded, or never computed. Absent bytes take no memory, and count as invented.
class HostWeights {
 public:
  /// Arithmetic on less is never skipped.
  static constexpr std::uint64_t least_skipped = std::uint64_t{1} << 20U;
  /// So much is really computed first, so that a small model runs exactly as it is written.
  static constexpr std::uint64_t most_computed = std::uint64_t{256} << 20U;

  /// False if the storage is known already. A mapped file's pages are no cost to the real job.
  bool add(Range storage, bool is_mapped);
  void remove(std::uint64_t storage);

  [[nodiscard]] bool is_empty() const { return storages_.empty(); }
  /// Where the known storage around this address begins, or zero.
  [[nodiscard]] std::uint64_t storage_at(std::uint64_t address) const;

  /// `range` must lie in a known storage.
  void set_absent(Range range, bool is_absent);
  [[nodiscard]] bool has_absent(Range range) const;

  /// Whether to skip an initialisation or a cast of this size. If not, it counts as computed.
  bool should_skip(std::uint64_t bytes);

  /// The most memory at one time that the real job would have filled, and we have not.
  [[nodiscard]] std::uint64_t peak_unfilled() const { return peak_unfilled_; }

 private:
  struct Storage {
    std::uint64_t size = 0;
    bool is_mapped = false;
  };

  std::map<std::uint64_t, Storage> storages_;
  /// Each range's end, by its start. None crosses a storage's bounds.
  std::map<std::uint64_t, std::uint64_t> absent_;
  std::uint64_t computed_ = 0;
  std::uint64_t unfilled_ = 0;
  std::uint64_t peak_unfilled_ = 0;
};

}  // namespace memgauge::values
