#pragma once

#include "model/diff.hpp"

namespace memgauge::analysis {

/// Pairs processes by rank and devices by name. Throws Error if a run has no figures at all.
Diff compare(const Report& before, const Report& after);

}  // namespace memgauge::analysis
