#pragma once

#include <vector>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

/// Adds the ways in which a process on the virtual GPU may differ from a real one, each once.
void add_caveats(ProcessView& view, std::vector<Caveat>& caveats);

/// Why the process stopped itself under `fit`, if it did.
std::optional<Stop> find_stop(ProcessView& view);

}  // namespace memgauge::analysis
