#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace memgauge::simulate {

/// A caching allocator that has not been used yet.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// Null if memory has run out. Blocks for one `stream` serve no other.
  virtual void* allocate(std::uint64_t size, std::uint64_t stream) = 0;
  virtual void free(void* block) = 0;
  virtual void empty_cache() = 0;
};

struct Replayed {
  /// Every request that had succeeded did so again.
  bool passed_the_rest = true;
  /// The recording's last request, if it failed then, failed again.
  bool last_failed_again = false;
  /// How many of the requests that had failed did so again.
  std::uint64_t failed_again = 0;
  /// Completed steps when a request that had succeeded did not.
  std::optional<std::uint64_t> fail_step;
  bool starts_empty = true;
};

/// Makes one device's recorded requests of `allocator`. If the recording starts with memory in use,
/// that is allocated first: laid out as it was if `rebuilds_layout`, and otherwise packed.
/// Throws Error.
Replayed replay(const std::filesystem::path& recording, const std::string& device,
                Allocator& allocator, bool rebuilds_layout);

}  // namespace memgauge::simulate
