#pragma once

#include <vector>

#include "memgauge/report.hpp"

namespace memgauge::analysis {

/// The places of the main processes that did any work, or failing those, of all main ones. First
/// is the one that the verdict names, then those that failed, then those with the highest peaks.
std::vector<std::size_t> by_interest(const Report& report);

}  // namespace memgauge::analysis
