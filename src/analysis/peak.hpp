#pragma once

#include <string_view>

#include "analysis/live_memory.hpp"
#include "model/category.hpp"

namespace memgauge::analysis {

/// What a site's blocks are, at a moment when the thread was in the phase `during`.
Category category_of(const Site& site, Phase during);

/// The program made it outside its passes, and it is no part of a model: a batch, say.
bool is_data(const Site& site);

/// "optimizer state".
std::string_view name_of(Category category);

PeakReport describe_memory(ProcessView& view, const LiveMemory& live);

}  // namespace memgauge::analysis
