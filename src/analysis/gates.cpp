#include "analysis/gates.hpp"

#include <algorithm>

#include "memgauge/error.hpp"
#include "model/ids.hpp"
#include "model/kinds.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {

std::vector<std::string> over_budget(const Report& report, std::uint64_t budget) {
  std::vector<std::string> excesses;
  for (const ProcessReport& process : report.processes) {
    const auto is_cpu = [](const DeviceReport& device) { return device.device == "cpu"; };
    for (const DeviceReport& device : process.devices) {
      // A budget for the GPU does not bind the CPU tensors beside it.
      if (is_cpu(device) && (process.devices.size() > 1 || process.role == Role::worker)) continue;
      const std::uint64_t peak = device.peak_reserved.value_or(device.peak_allocated);
      if (peak <= budget) continue;
      excesses.push_back(device.device + " of process " + std::to_string(process.pid) +
                         " peaked at " + format_size(peak) + ", " + format_size(peak - budget) +
                         " over the budget of " + format_size(budget));
    }
  }
  if (excesses.empty() && !report.complete) {
    throw Error("cannot check the budget: a recording is missing, truncated or damaged");
  }
  return excesses;
}

std::vector<std::string> findings_matching(const Report& report, std::string_view kind) {
  const auto* const severity = std::ranges::find(severity_names, kind);
  if (severity == severity_names.end() && std::ranges::count(kind_names, kind) == 0) {
    std::string known = "error, warning, note";
    for (const std::string_view name : kind_names) known.append(", ").append(name);
    throw Error(in_quotes(kind) + " is no kind of finding; choose from " + known);
  }
  std::vector<std::string> matches;
  for (const Finding& finding : report.findings) {
    const std::string_view name = kind_names.at(index_of(finding.kind));
    const bool is_as_grave = severity != severity_names.end() &&
                             &severity_names.at(index_of(finding.severity)) <= severity;
    if (name == kind || is_as_grave) matches.push_back(std::string(name) + ": " + finding.summary);
  }
  if (matches.empty() && !report.complete) {
    throw Error("cannot check for findings: a recording is missing, truncated or damaged");
  }
  return matches;
}

}  // namespace memgauge::analysis
