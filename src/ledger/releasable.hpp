#pragma once

#include <cstdint>

#include "ledger/state.hpp"
#include "model/catalog.hpp"

namespace memgauge {

/// What `empty_cache` would return to the driver: wholly free segments, and the free pages of
/// expandable ones. Private pools are left out. Visits every live block.
std::uint64_t releasable_bytes(const Catalog& catalog, const LedgerState& state, DeviceId device);

}  // namespace memgauge
