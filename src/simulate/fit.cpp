#include "simulate/fit.hpp"

#include <algorithm>

#include "analysis/outcome.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"
#include "simulate/gpu_presets.hpp"

namespace memgauge::simulate {
namespace {

using analysis::counted;

constexpr std::uint64_t steps_after_failure = 2;

bool is_growth(const Finding& finding) {
  return finding.kind == Kind::leak || finding.kind == Kind::gc_cycle;
}

std::uint64_t steps_of(const Report& report) {
  std::uint64_t steps = 0;
  for (const ProcessReport& process : report.processes) steps = std::max(steps, process.steps);
  return steps;
}

std::string why_no_gpu(const Report& report) {
  if (report.processes.empty()) return "no Python process with memgauge installed was seen";
  for (const ProcessReport& process : report.processes) {
    if (const auto why = process.unknown.find("cuda"); why != process.unknown.end())
      return why->second;
  }
  if (report.stop) return "the program had not used the GPU when time ran out; raise --seconds";
  return report.outcome == Outcome::finished ? "the program never used the GPU" : "";
}

bool has_caveat(const Report& report, std::string_view kind) {
  return std::ranges::find(report.caveats, kind, &Caveat::kind) != report.caveats.end();
}

std::string possible_causes(const Report& report, bool was_refused) {
  const bool read_invented = has_caveat(report, analysis::exception_caveat);
  if (!was_refused) return read_invented ? "; the cause may be an invented value" : "";
  return std::string("; the cause may be what the dry run withheld") +
         (read_invented ? ", or an invented value" : "");
}

/// Why a run that did not run out of memory may have been smaller than the real one.
std::string sign_of_skipped_work(const Report& report) {
  if (has_caveat(report, analysis::empty_caveat)) {
    return "a size came out as zero on invented values, so the real job may need far more";
  }
  return has_caveat(report, analysis::no_gradient_caveat)
             ? "invented values steered the model and part of it got no gradient, so the real job "
               "may need far more"
             : "";
}

/// Why there is no answer. Empty if there is one.
std::string obstacle_in(const Report& report, bool was_refused = false) {
  if (report.outcome == Outcome::device_oom) return "";
  if (const auto gap = std::ranges::find_if(report.notices, analysis::is_gap);
      gap != report.notices.end()) {
    return gap->substr(analysis::gap_prefix.size());
  }
  if (report.stop && report.stop->reason == "missing_call") {
    return "the virtual GPU has no stand-in for " + report.stop->detail;
  }
  if (report.stop && report.stop->reason == "loop") {
    return "a loop waits for an invented value that never comes, so the program was stopped";
  }
  if (std::string why = fullest_gpu(report) ? "" : why_no_gpu(report); !why.empty()) return why;
  if (report.outcome == Outcome::finished || (report.stop && report.outcome == Outcome::killed))
    return sign_of_skipped_work(report);
  for (const ProcessReport& process : report.processes) {
    if (process.role == Role::main && process.exception) {
      return "the program failed with " + *process.exception + ", not for lack of GPU memory" +
             possible_causes(report, was_refused);
    }
  }
  return "the program failed, but not for lack of GPU memory";
}

bool has_run_a_model(const Report& report) {
  return steps_of(report) > 0 ||
         std::ranges::any_of(report.processes, [](const ProcessReport& process) {
           return std::ranges::count(process.stages, true, &StageReport::automatic) > 0;
         });
}

void list_gpus(const HighestPeak& need, Fit& fit) {
  for (const GpuPreset& gpu : gpu_presets()) {
    const std::uint64_t usable_capacity = (gpu.total_mib - gpu.context_mib) * mib;
    if (need.allocated <= usable_capacity)
      (need.reserved <= usable_capacity ? fit.gpus : fit.tight_gpus).emplace_back(gpu.key);
  }
}

std::string describe_fitting(const Report& report, const Fit& fit) {
  std::string text = format_size(fit.headroom.value_or(0)) + " to spare";
  const auto leak = std::ranges::find_if(
      report.findings, [](const Finding& finding) { return finding.kind == Kind::leak; });
  if (!fit.complete)
    text += " in the first " + counted(fit.steps, "step") + "; what comes later is unknown";
  if (leak == report.findings.end()) return text;
  return text + (leak->predicted_fail_step ? "; but it leaks, and would run out near step " +
                                                 analysis::grouped(*leak->predicted_fail_step)
                                           : "; but it leaks");
}

}  // namespace

std::optional<HighestPeak> fullest_gpu(const Report& report) {
  std::optional<HighestPeak> fullest;
  for (const ProcessReport& process : report.processes) {
    for (const DeviceReport& device : process.devices) {
      const std::uint64_t reserved = device.peak_reserved.value_or(device.peak_allocated);
      if (!device.device.starts_with("cuda:") || (fullest && fullest->reserved >= reserved))
        continue;
      fullest = {device.peak_allocated, reserved, device.room.value_or(reserved)};
    }
  }
  return fullest;
}

std::optional<std::uint64_t> steps_to_measure_need(const Report& report) {
  if (report.outcome != Outcome::device_oom) return std::nullopt;
  if (!report.findings.empty() && is_growth(report.findings.front())) return std::nullopt;
  return steps_of(report) + steps_after_failure;
}

Fit assess_fit(const Report& report, const Report* unbounded, bool was_refused) {
  Fit fit;
  fit.steps = steps_of(report);
  fit.complete = report.outcome == Outcome::finished;
  fit.summary = obstacle_in(report, was_refused);
  if (!fit.summary.empty()) {
    fit.complete = false;
    return fit;
  }
  const HighestPeak fullest = fullest_gpu(report).value_or(HighestPeak{});
  fit.fits = report.outcome != Outcome::device_oom;
  if (*fit.fits) {
    fit.headroom = saturating_sub(fullest.usable_capacity, fullest.reserved);
    if (!fit.complete && !has_run_a_model(report)) {
      fit.summary = "time ran out before a model had run, so this says little; raise --seconds";
      return fit;
    }
    fit.needs = fullest.reserved;
    fit.summary = describe_fitting(report, fit);
    list_gpus(fullest, fit);
    return fit;
  }
  fit.summary = "it runs out of memory after " + counted(fit.steps, "step");
  if (!report.findings.empty() && report.findings.front().cured_by) {
    fit.summary += ", but may fit with the allocator setting below";
  }
  // One that was cut before it got past the failure has shown nothing new.
  if (unbounded == nullptr || !obstacle_in(*unbounded).empty() ||
      unbounded->outcome == Outcome::device_oom ||
      (unbounded->outcome != Outcome::finished && steps_of(*unbounded) <= fit.steps)) {
    return fit;
  }
  const HighestPeak need = fullest_gpu(*unbounded).value_or(HighestPeak{});
  fit.needs = need.reserved;
  fit.summary += "; with room enough it takes " + format_size(need.reserved) + ", " +
                 format_size(need.allocated) + " of it tensors";
  list_gpus(need, fit);
  return fit;
}

}  // namespace memgauge::simulate
