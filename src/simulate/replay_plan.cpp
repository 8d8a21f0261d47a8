#include "simulate/replay_plan.hpp"

#include <algorithm>
#include <chrono>
#include <tuple>

#include "memgauge/error.hpp"
#include "model/allocator_pools.hpp"
#include "model/text.hpp"

namespace memgauge::simulate {
namespace {

/// Someone is waiting for the report of a run that has just died.
constexpr std::chrono::seconds time_for_cure{45};

bool failed_on(const Report& report, const ProcessReport& process, const DeviceReport& device) {
  if (report.findings.empty() || !device.last_oom) return false;
  const Finding& verdict = report.findings.front();
  return verdict.severity == Severity::error && verdict.device == device.device &&
         verdict.pid.value_or(0) == process.pid && verdict.hostname == process.hostname &&
         device.last_oom->place.step == process.steps;
}

/// The most that the allocator asks of the driver for a request.
std::uint64_t segment_for(std::uint64_t request, bool is_expandable) {
  if (request <= largest_small_block) return small_segment;
  const std::uint64_t unit = is_expandable || request < large_page / 2 ? large_page : small_segment;
  return (request + unit - 1) / unit * unit;
}

/// A real driver refuses a request though it says that a little more is free, and its context grows
/// as kernels load. So the room is taken from what the driver did: it gave the peak, and it did not
/// give the segment that failed.
std::optional<std::uint64_t> capacity_to_replay(const DeviceReport& device) {
  if (!device.room) return std::nullopt;
  const std::uint64_t usable_capacity = std::max(*device.room, device.peak_reserved.value_or(0));
  if (!device.last_oom) return usable_capacity;
  const bool is_expandable =
      device.allocator_settings.value_or("").find("expandable_segments:True") != std::string::npos;
  const FailedRequest& failed = *device.last_oom;
  return std::min(usable_capacity, failed.reserved + segment_for(failed.bytes, is_expandable) - 1);
}

/// The room has the memory fraction in it already.
std::string without_fraction(std::string_view settings) {
  std::string rest;
  for (const std::string_view setting : split(settings, ',')) {
    if (trimmed(setting).starts_with("per_process_memory_fraction")) continue;
    rest.append(rest.empty() ? "" : ",").append(setting);
  }
  return rest;
}

}  // namespace

ReplayPlan plan_replay(const Report& report) {
  const ProcessReport* owner = nullptr;
  const DeviceReport* chosen = nullptr;
  const auto rank = [&report](const ProcessReport& process, const DeviceReport& device) {
    return std::tuple(failed_on(report, process, device), device.peak_reserved);
  };
  for (const ProcessReport& process : report.processes) {
    for (const DeviceReport& device : process.devices) {
      if (!device.device.starts_with("cuda:")) continue;
      if (chosen != nullptr && rank(process, device) <= rank(*owner, *chosen)) continue;
      owner = &process;
      chosen = &device;
    }
  }
  if (chosen == nullptr) throw Error("there is nothing to replay: the run used no CUDA device");
  if (chosen->source == "counters" || chosen->estimates.contains("requests")) {
    throw Error("there is nothing to replay: the allocations on " + chosen->device +
                " were not recorded");
  }
  ReplayPlan plan;
  plan.recording = owner->recording;
  plan.device = chosen->device;
  plan.usable_capacity = capacity_to_replay(*chosen);
  plan.ended_in_failure = failed_on(report, *owner, *chosen);
  plan.peak_reserved = chosen->peak_reserved.value_or(0);
  plan.ooms = chosen->ooms;
  plan.settings = {without_fraction(chosen->allocator_settings.value_or(""))};
  for (const char* other : {"expandable_segments:True", "", "max_split_size_mb:512",
                            "max_split_size_mb:128", "roundup_power2_divisions:4"}) {
    if (other != plan.settings.front()) plan.settings.emplace_back(other);
  }
  return plan;
}

bool awaits_replay(const Report& report) {
  return !report.findings.empty() && report.findings.front().kind == Kind::fragmentation &&
         report.findings.front().replay == Replay::not_run;
}

ReplayResult find_cure(const ReplayPlan& plan, const ReplayRunner& run) {
  const auto deadline = std::chrono::steady_clock::now() + time_for_cure;
  const auto outcome_of = [&](const std::string& settings) {
    const std::chrono::duration<double> left = deadline - std::chrono::steady_clock::now();
    return run(settings, left.count());
  };
  if (!outcome_of(plan.settings.at(0)).is_reproduced) return {};
  for (std::size_t i = 1; i < plan.settings.size(); ++i) {
    if (outcome_of(plan.settings[i]).is_cured) return {true, plan.settings[i]};
  }
  return {true, std::nullopt};
}

}  // namespace memgauge::simulate
