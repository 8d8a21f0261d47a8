#pragma once

#include <vector>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

/// Accelerators in the order of their numbers, then "cpu".
std::vector<DeviceReport> describe_devices(ProcessView& view);

/// In order of first entry. Open stages must have been ended.
std::vector<StageReport> describe_stages(const History& history);

}  // namespace memgauge::analysis
