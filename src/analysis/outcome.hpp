#pragma once

#include <span>
#include <string_view>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/exit_status.hpp"

namespace memgauge::analysis {

/// The kinds of caveat that `fit`'s answer depends on.
constexpr std::string_view empty_caveat = "empty";
constexpr std::string_view no_gradient_caveat = "no_gradient";
constexpr std::string_view exception_caveat = "exception";

/// How one process ended, as far as its own recording knows.
Outcome outcome_of(const History& history);

/// Its recording says that it is over, and nobody writes to it any more.
bool has_ending(const History& history);

/// Sets the job's outcome, exit code and signal from its processes and its supervisors.
void decide_outcome(Report& report, std::span<const ExitStatus> commands);

bool is_snapshot(const Report& report);

/// Begins each notice about a stretch or a process that went unmeasured.
constexpr std::string_view gap_prefix = "incomplete: ";
inline bool is_gap(const std::string& notice) { return notice.starts_with(gap_prefix); }

/// Why the job may need more than the report shows, as words to follow "the run". Empty for one
/// that finished, that `fit` stopped after some steps, or that is a snapshot with a history.
std::string_view why_partial(const Report& report);

}  // namespace memgauge::analysis
