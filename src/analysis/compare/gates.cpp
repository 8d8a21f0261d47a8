#include "analysis/compare/gates.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/outcome.hpp"
#include "analysis/wording.hpp"
#include "memgauge/error.hpp"
#include "model/ids.hpp"
#include "model/kinds.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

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
  return excesses;
}

bool matches(const Finding& finding, std::string_view kind) {
  const auto* const severity = std::ranges::find(severity_names, kind);
  if (severity == severity_names.end()) return kind_names.at(index_of(finding.kind)) == kind;
  return &severity_names.at(index_of(finding.severity)) <= severity;
}

/// Why the budget, or one of `kinds`, could not have tripped on this run.
std::optional<std::string> blind_spot(const Report& report, bool has_budget,
                                      const std::vector<std::string>& kinds) {
  const auto uses_gpu = [](const ProcessReport& process) {
    return std::ranges::any_of(process.devices, [](auto& each) { return each.device != "cpu"; });
  };
  const bool budgets_cpu = has_budget && std::ranges::none_of(report.processes, uses_gpu);
  for (const ProcessReport& process : report.processes) {
    const Reasons& unknown = process.unknown;
    if (budgets_cpu && unknown.contains("cpu_tensors")) {
      return "the budget: " + unknown.at("cpu_tensors");
    }
    for (const std::string& kind : kinds) {
      if (unknown.contains(kind)) return "for " + kind + ": " + unknown.at(kind);
    }
  }
  return std::nullopt;
}

std::optional<std::string> too_short_for_leaks(const Report& report,
                                               const std::vector<std::string>& kinds) {
  constexpr std::uint64_t fewest_steps = 20;
  std::uint64_t steps = 0;
  for (const ProcessReport& process : report.processes) steps = std::max(steps, process.steps);
  const auto is_leak = [](const std::string& kind) { return kind.ends_with("leak"); };
  if (steps == 0 || steps >= fewest_steps || std::ranges::none_of(kinds, is_leak))
    return std::nullopt;
  return "the run has only " + counted(steps, "step") + ", and a leak may need " +
         std::to_string(fewest_steps) + " to show; record more";
}

}  // namespace

std::uint64_t parse_budget(std::string_view text) {
  constexpr std::uint64_t fewest_plain_bytes = 1'000'000;
  const std::uint64_t bytes = parse_size(text);
  const std::string number(trimmed(text));
  if (bytes >= fewest_plain_bytes || (number.back() >= 'A' && number.back() <= 'z')) return bytes;
  throw Error(in_quotes(text) + " has no unit; write " + number + "GiB or " + number + "MiB");
}

void check_kind(std::string_view name) {
  if (std::ranges::count(severity_names, name) + std::ranges::count(kind_names, name) > 0) return;
  std::string known = "error, warning, note";
  for (const std::string_view kind : kind_names) known.append(", ").append(kind);
  throw Error(in_quotes(name) + " is not a kind of finding; choose from " + known);
}

Breaches breaches_of(const Report& report, std::optional<std::uint64_t> budget,
                     const std::vector<std::string>& kinds) {
  for (const std::string& kind : kinds) check_kind(kind);
  Breaches breaches;
  if (budget) breaches.excesses = over_budget(report, *budget);
  for (const Finding& finding : report.findings) {
    const std::string name(kind_names.at(index_of(finding.kind)));
    if (std::ranges::any_of(kinds, [&](auto& kind) { return matches(finding, kind); })) {
      breaches.findings.push_back(name + ": " + finding.summary);
    } else if (!kinds.empty() && finding.severity != Severity::note) {
      breaches.passed_over.push_back(
          ("--fail-on does not cover the " + name + " in this run; to fail on it, add --fail-on ")
              .append(name));
    }
  }
  if (!breaches.excesses.empty() || !breaches.findings.empty()) {
    breaches.passed_over.clear();
    return breaches;
  }
  if (const std::string why(why_partial(report)); !why.empty()) {
    throw Error(
        (budget ? "cannot check the budget: the run " : "cannot check for findings: the run ") +
        why);
  }
  if (const auto why = blind_spot(report, budget.has_value(), kinds)) {
    throw Error("cannot check " + *why);
  }
  if (budget && std::ranges::all_of(report.processes, [](auto& p) { return p.devices.empty(); })) {
    breaches.passed_over.emplace_back("the run made no tensors, so --budget had nothing to check");
  }
  if (const auto warning = too_short_for_leaks(report, kinds))
    breaches.passed_over.push_back(*warning);
  return breaches;
}

std::vector<std::string> grown_past(const Diff& diff, std::string_view allowance) {
  const bool is_share = allowance.ends_with('%');
  const auto number = parse_number<double>(trimmed(allowance.substr(0, allowance.find('%'))));
  const double limit =
      is_share || number ? number.value_or(-1) : static_cast<double>(parse_size(allowance));
  if (!std::isfinite(limit) || limit < 0 || (!is_share && number && limit > 0)) {
    throw Error(in_quotes(allowance) + " is not an amount of growth; write one like 5% or 200MiB");
  }
  std::vector<std::string> excesses;
  for (const DeviceDiff& device : diff.devices) {
    // As with a budget, CPU tensors count only where there is no GPU.
    if (device.device == "cpu" && diff.devices.front().device != "cpu") continue;
    const std::uint64_t before = device.peak_allocated.before.value_or(0);
    const std::uint64_t growth = saturating_sub(device.peak_allocated.after.value_or(0), before);
    const double allowed = is_share ? static_cast<double>(before) * limit / 100 : limit;
    if (static_cast<double>(growth) <= allowed) continue;
    excesses.push_back(device.device +
                       (device.rank ? " of rank " + std::to_string(*device.rank) : "") +
                       " grew by " + format_size(growth) + " from " + format_size(before) +
                       ", more than the " + escaped(allowance) + " allowed");
  }
  const bool ran_out = diff.outcome_after == Outcome::device_oom;
  if (ran_out && diff.outcome_before != Outcome::device_oom) {
    excesses.emplace_back("the second run ran out of memory, and the first did not");
  }
  if (!excesses.empty()) return excesses;
  const std::string refusal = "cannot check the growth: ";
  if (!diff.complete) throw Error(refusal + "a recording is missing, truncated or incomplete");
  if (!diff.why_after_is_partial.empty())
    throw Error(refusal + "the second run " + diff.why_after_is_partial);
  if (!diff.is_like_for_like) throw Error(refusal + "the runs differ in their ranks or GPUs");
  return excesses;
}

}  // namespace memgauge::analysis
