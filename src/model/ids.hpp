#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace memgauge {

// Indexes into a Catalog. Zero always exists and stands for "nothing".
enum class TextId : std::uint32_t { none = 0 };
enum class StackId : std::uint32_t { none = 0 };
enum class SiteId : std::uint32_t { none = 0 };

/// `process` is not a device: metadata about the whole process is filed under it.
/// `pinned` is the page-locked host memory that PyTorch has taken from the driver.
enum class DeviceId : std::uint8_t { process = 0, host = 1, cpu = 2, pinned = 3 };

constexpr std::size_t first_accelerator = 4;

/// A small number that names a block until it is reusable, and then names another.
enum class BlockId : std::uint32_t {};

/// One entry into a stage. Never reused.
enum class StageId : std::uint64_t { none = 0 };

template <class Id>
  requires std::is_enum_v<Id>
constexpr std::size_t index_of(Id id) {
  return static_cast<std::size_t>(id);
}

constexpr bool is_accelerator(DeviceId device) { return index_of(device) >= first_accelerator; }

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t product = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return product ^ (product >> 32U);
}

template <class... Values>
constexpr std::uint64_t hash_of(Values... values) {
  std::uint64_t hash = 1;
  ((hash = mix(hash, static_cast<std::uint64_t>(values))), ...);
  return hash;
}

}  // namespace memgauge
