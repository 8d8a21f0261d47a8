#pragma once

#include <atomic>
#include <cstdint>

namespace memgauge::system {

/// Host memory that memgauge holds for the virtual GPU's values. On a real GPU the program would
/// not take it, so its growth is no leak.
std::atomic<std::uint64_t>& own_memory();

}  // namespace memgauge::system
