#pragma once

#include "ledger/history.hpp"
#include "memgauge/report.hpp"

namespace memgauge::analysis {

/// From a machine's recording.
HostReport describe_host(const History& history);

}  // namespace memgauge::analysis
