#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "memgauge/report.hpp"

namespace memgauge::monitor {

/// Whether a line of Python adds to `variable`, or makes its next value from its last.
bool adds_to(std::string_view line, std::string_view variable);

bool assigns_to(std::string_view line, std::string_view variable);

/// The line that `matches` for `variable` and is nearest to one of `anchors`, in their files. It
/// goes by the source's text alone, so it is a guess.
std::optional<SourceLine> find_keeping_line(std::span<const SourceLine> anchors,
                                            std::string_view variable, decltype(adds_to)* matches);

}  // namespace memgauge::monitor
