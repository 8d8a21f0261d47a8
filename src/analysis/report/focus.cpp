#include "analysis/report/focus.hpp"

#include <algorithm>
#include <tuple>

namespace memgauge::analysis {

std::vector<std::size_t> by_interest(const Report& report) {
  std::vector<std::size_t> mains;
  std::vector<std::size_t> working;
  for (std::size_t i = 0; i < report.processes.size(); ++i) {
    const ProcessReport& process = report.processes[i];
    if (process.role != Role::main) continue;
    mains.push_back(i);
    if (process.steps > 0 || !process.devices.empty()) working.push_back(i);
  }
  if (working.empty()) working = std::move(mains);
  const bool has_verdict =
      !report.findings.empty() && report.findings[0].severity != Severity::note;
  std::ranges::stable_sort(working, std::greater{}, [&](std::size_t i) {
    const ProcessReport& process = report.processes[i];
    const bool is_named = has_verdict && report.findings[0].pid == process.pid &&
                          report.findings[0].hostname == process.hostname;
    const auto& first = report.first_failure;
    const bool is_current = process.attempt == process.attempts;
    const bool failed_first =
        is_current && first && first->pid == process.pid && first->hostname == process.hostname;
    const bool died_of_it = is_named && report.findings[0].severity == Severity::error;
    return std::tuple(died_of_it, failed_first, is_named, is_current,
                      process.outcome == Outcome::device_oom, process.outcome == Outcome::failed,
                      process.outcome == Outcome::unknown && report.outcome == Outcome::unknown,
                      process.devices.empty() ? 0 : process.devices[0].peak_allocated);
  });
  return working;
}

}  // namespace memgauge::analysis
