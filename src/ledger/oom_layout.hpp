#pragma once

#include "ledger/state.hpp"

namespace memgauge {

/// Visits every block, segment and site.
OomLayout describe_oom_layout(const LedgerState& state, const event::OutOfMemory& failure);

}  // namespace memgauge
