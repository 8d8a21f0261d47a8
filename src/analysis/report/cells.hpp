#pragma once

#include <string>
#include <vector>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

CellSources cell_sources(ProcessView& view);

/// Fills in `cells` and `cell_sources`.
void describe_cells(ProcessView& view, ProcessReport& process);

/// The names of the cells that ran out of memory, other than those that have a verdict.
std::vector<std::string> unexplained_cells(const ProcessView& view);

}  // namespace memgauge::analysis
