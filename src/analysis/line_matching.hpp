#pragma once

#include <span>
#include <vector>

#include "model/diff.hpp"

namespace memgauge::analysis {

/// Pairs the lines of two peaks, although lines may have moved and the code may lie in another
/// folder. Every line is in exactly one change.
std::vector<LineChange> match_lines(std::span<const LineBytes> before,
                                    std::span<const LineBytes> after);

}  // namespace memgauge::analysis
