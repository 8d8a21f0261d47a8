#pragma once

#include <vector>

#include "memgauge/report.hpp"

// Who is who among a job's processes.
namespace memgauge::analysis {

/// It has made a step or used a GPU.
bool trains(const ProcessReport& process);

/// Gives each process its role and attempt, and puts them in the report's order.
void arrange_processes(std::vector<ProcessReport>& processes);

/// The last attempt of each rank that has tensors or steps, by rank.
std::vector<const ProcessReport*> current_ranks(const Report& report);

/// Says of a finding that its rank was restarted, or that other ranks have it too.
void relate_findings(Report& report);

/// Leaves out most of many workers and restarts, and their findings.
void thin_out_processes(Report& report);

}  // namespace memgauge::analysis
