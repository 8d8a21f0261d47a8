#pragma once

#include <cstdint>

#include "sensors/sensed.hpp"

namespace memgauge::sensors {

/// A GPU's memory as its driver sees it.
struct GpuMemory {
  /// Less what the driver keeps for itself, where it says so.
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  /// What one process holds.
  Sensed<std::uint64_t> own = Unknown{};
  /// The GPU has no memory of its own, so the figures are the host's.
  bool unified = false;
};

}  // namespace memgauge::sensors
