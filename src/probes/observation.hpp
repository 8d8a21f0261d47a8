#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "model/event.hpp"

// What the probes see, in PyTorch's terms. The tracker adds stacks and stages.
namespace memgauge::probes {

/// Laid out and passed like `c10::Device`.
struct TorchDevice {
  static constexpr std::int8_t cpu_type = 0;
  static constexpr std::int8_t cuda_type = 1;
  static constexpr std::int8_t xpu_type = 12;
  /// Our own: page-locked host memory.
  static constexpr std::int8_t pinned_type = -1;
  static constexpr std::size_t most_indexes = 256;

  std::int8_t type = cpu_type;
  std::int8_t index = -1;

  static TorchDevice cuda(int index) { return {cuda_type, static_cast<std::int8_t>(index)}; }

  [[nodiscard]] bool is_gpu() const { return type != cpu_type && type != pinned_type; }
  /// Below `most_indexes`, for use in an array.
  [[nodiscard]] std::size_t unsigned_index() const { return static_cast<std::uint8_t>(index); }

  /// ROCm's devices are "cuda:N" to PyTorch's users too.
  [[nodiscard]] std::string name() const {
    if (type == cpu_type) return "cpu";
    return (type == xpu_type ? "xpu:" : "cuda:") + std::to_string(index);
  }
};

/// Laid out and passed like `c10::MempoolId_t`.
struct PoolId {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  bool operator==(const PoolId&) const = default;
};

/// Whether a call's `totals` are the allocator's own, just after the call.
enum class TotalsKind : std::uint8_t {
  none,
  given,
  /// The probes also see all that changes them, so a difference from ours is a fault.
  must_match
};

struct Allocated {
  TorchDevice device{};
  bool shared = false;
  bool adopted = false;
  /// It did not come from PyTorch's cache, so PyTorch's totals leave it out.
  bool uncached = false;
  TotalsKind totals_kind{};
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t requested = 0;
  std::uint64_t stream = 0;
  PoolId pool{};
  Level totals{};
};

struct Freed {
  TorchDevice device{};
  bool pending = false;
  std::uint64_t address = 0;
  TotalsKind totals_kind{};
  Level totals{};
};

/// Memory went back to the driver or to a pluggable allocator. It may have been an uncached block.
struct Returned {
  std::uint64_t address = 0;
};

struct BecameReusable {
  TorchDevice device;
  std::uint64_t address = 0;
};

struct UsedOnStream {
  TorchDevice device;
  std::uint64_t address = 0;
  std::uint64_t stream = 0;
};

struct SegmentAdded {
  TorchDevice device{};
  bool expandable = false;
  bool adopted = false;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t stream = 0;
  PoolId pool{};
  std::uint64_t microseconds = 0;
};

struct UsedAsWorkspace {
  std::uint64_t address = 0;
};

struct SegmentRemoved {
  TorchDevice device;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

/// For an allocator whose segments cannot be seen.
struct ReservedRead {
  TorchDevice device;
  std::uint64_t bytes = 0;
};

struct RanOut {
  TorchDevice device;
  std::uint64_t size = 0;
  std::uint64_t stream = 0;
  std::optional<std::uint64_t> device_free;
};

struct CacheEmptied {
  std::uint64_t microseconds = 0;
  PoolId pool;
};

struct PoolChanged {
  TorchDevice device;
  event::PoolAction action{};
  PoolId pool;
};

/// Metadata about a device, or without one, about the process. Valid only during the call.
struct Noted {
  std::optional<TorchDevice> device;
  std::string_view key;
  std::string_view value;
};

/// PyTorch has initialised a GPU, so the driver can be asked about its devices.
struct GpuStarted {};

struct BackwardBegan {};
struct BackwardEnded {};

using Observation =
    std::variant<Allocated, Freed, Returned, BecameReusable, UsedOnStream, SegmentAdded,
                 SegmentRemoved, ReservedRead, RanOut, CacheEmptied, PoolChanged, Noted, GpuStarted,
                 BackwardBegan, BackwardEnded, UsedAsWorkspace>;

/// Called on the thread that made the call, often under PyTorch's allocator lock.
using Observer = void (*)(const Observation&) noexcept;

/// Set once, before any hook is installed.
inline Observer notify = nullptr;

}  // namespace memgauge::probes
