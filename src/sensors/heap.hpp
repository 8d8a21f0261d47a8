#pragma once

#include <cstdint>
#include <optional>

namespace memgauge::sensors {

/// What this process has freed and glibc's malloc still has. It walks every free chunk, and holds
/// each arena's lock while it does.
std::optional<std::uint64_t> read_malloc_free();

}  // namespace memgauge::sensors
