#pragma once

#include <vector>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"

namespace memgauge::analysis {

/// Accelerators in the order of their numbers, then "cpu".
std::vector<DeviceReport> describe_devices(const History& history);

/// In order of first entry. Open stages must have been ended.
std::vector<StageReport> describe_stages(const History& history);

}  // namespace memgauge::analysis
