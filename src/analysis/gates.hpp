#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "memgauge/report.hpp"
#include "model/diff.hpp"

// Checks for a user's CI. Each gives a sentence for every breach.
namespace memgauge::analysis {

/// The devices whose peak reserved bytes (or allocated, if that is all there is) exceed `budget`.
/// Throws Error if there are none but the report is not complete.
std::vector<std::string> over_budget(const Report& report, std::uint64_t budget);

/// The findings of a kind, or of a severity or worse. Throws Error if `kind` is neither, or if
/// there are none but the report is not complete.
std::vector<std::string> findings_matching(const Report& report, std::string_view kind);

/// The devices whose peak allocated bytes grew by more than `allowance`, a size or a percentage
/// such as "5%", and a second run that is the first to run out of memory. Throws Error if the
/// allowance is neither, or if there are none but a run is not complete.
std::vector<std::string> grown_past(const Diff& diff, std::string_view allowance);

}  // namespace memgauge::analysis
