#pragma once

#include "memgauge/report.hpp"

namespace memgauge::analysis {

/// A rank that needs much more than the others in the same steps, or a GPU that holds other ranks'
/// memory. The processes must be in the report's order.
void find_rank_imbalance(Report& report);

}  // namespace memgauge::analysis
