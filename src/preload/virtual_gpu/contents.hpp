#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace memgauge::virtual_gpu {

/// What device memory reads as. Small uploads are kept, because programs read back sizes and
/// indexes that they sent. Everything else is zero, and costs no host memory.
class Contents {
 public:
  static constexpr std::size_t largest_write = std::size_t{1} << 20U;
  static constexpr std::size_t largest_tiny_write = 4096;
  static constexpr std::size_t most_kept = std::size_t{256} << 20U;

  void write(std::uint64_t address, std::span<const std::byte> bytes);
  void fill(std::uint64_t address, std::size_t size, std::byte value);
  void read(std::uint64_t address, std::span<std::byte> bytes) const;
  void copy(std::uint64_t to, std::uint64_t from, std::size_t size);
  void clear(std::uint64_t address, std::size_t size);

 private:
  using Pieces = std::map<std::uint64_t, std::vector<std::byte>>;

  [[nodiscard]] Pieces::const_iterator first_ending_after(std::uint64_t address) const;
  void keep(std::uint64_t address, std::span<const std::byte> bytes);

  Pieces pieces_;
  std::size_t kept_ = 0;
};

}  // namespace memgauge::virtual_gpu
