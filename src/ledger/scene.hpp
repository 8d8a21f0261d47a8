#pragma once

#include "ledger/state.hpp"

namespace memgauge {

/// Visits every block, segment and site.
Scene describe_scene(const LedgerState& state, const event::OutOfMemory& failure);

}  // namespace memgauge
