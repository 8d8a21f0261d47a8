#pragma once

#include "analysis/process_view.hpp"
#include "analysis/timeline/leaked_sites.hpp"
#include "analysis/timeline/line_table.hpp"

namespace memgauge::analysis {

/// The peak as a tree of calls, without PyTorch's and Python's own frames, whose leaves are
/// categories. Calls too small to be seen count only towards their callers.
std::vector<FlameNode> build_flame_graph(ProcessView& view, DeviceId device, LeakedSites& leaks,
                                         LineTable& lines, std::size_t most_nodes);

}  // namespace memgauge::analysis
