#pragma once

#include <span>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/exit_status.hpp"

namespace memgauge::analysis {

/// How one process ended, as far as its own recording knows.
Outcome outcome_of(const History& history);

/// Its recording says that it is over, and nobody writes to it any more.
bool has_ending(const History& history);

/// Sets the job's outcome, exit code and signal from its processes and its supervisors.
void decide_outcome(Report& report, std::span<const ExitStatus> commands);

}  // namespace memgauge::analysis
