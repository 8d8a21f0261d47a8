#include "simulate/fit.hpp"

#include <algorithm>

#include "analysis/outcome.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "simulate/certainty.hpp"
#include "simulate/gpu_presets.hpp"

namespace memgauge::simulate {
namespace {

using analysis::counted;

constexpr std::uint64_t steps_after_failure = 2;
/// So many forward passes with no backward one show a job that does not train. Passes with nothing
/// between them count as one, and show only in the number of allocations and frees.
constexpr std::uint64_t least_inference_passes = 10;
constexpr std::uint64_t least_inference_events = 100'000;
constexpr int most_gpus = 16;

bool grows_without_end(const Finding& finding) {
  // An evaluation's logits stop growing when its data ends.
  return (finding.kind == Kind::leak || finding.kind == Kind::gc_cycle) &&
         finding.cause != Cause::logits;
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
  return std::string("; the cause may be a connection that the dry run blocked") +
         (read_invented ? ", or an invented value" : "");
}

/// Why a run that did not run out of memory may have been smaller than the real one.
std::string sign_of_skipped_work(const Report& report) {
  if (has_caveat(report, analysis::empty_caveat)) {
    return "a tensor came out empty because of an invented value, so the real job may need far "
           "more";
  }
  return has_caveat(report, analysis::no_gradient_caveat)
             ? "because of invented values, part of the model did not run or got no gradient, so "
               "the real job "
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
    const auto& where = report.stop->where;
    return (where ? analysis::format_place(*where) : "the program") + " needs " +
           report.stop->detail +
           ", which the virtual GPU does not support; to measure the rest, run that line on the "
           "CPU or leave it out";
  }
  if (const auto count = gpus_asked_for(report); count && report.stop) {
    return "the program asks for cuda:" + report.stop->detail + " and has fewer GPUs; " +
           (*count > most_gpus ? "there can be at most 16"
                               : "it needs --count " + std::to_string(*count) +
                                     ", and as many in CUDA_VISIBLE_DEVICES if it sets that");
  }
  if (report.stop && report.stop->reason == "loop") {
    return "a loop runs until a computed result is reached, which never happens with invented "
           "values";
  }
  if (std::string why = fullest_gpu(report) ? "" : why_no_gpu(report); !why.empty()) return why;
  const bool was_cut = report.stop && report.outcome == Outcome::killed;
  if (was_cut && !has_begun_work(report)) {
    return "time ran out before the first step had ended; raise --seconds";
  }
  if (was_cut || report.outcome == Outcome::finished) return sign_of_skipped_work(report);
  for (const ProcessReport& process : report.processes) {
    if (process.role == Role::main && process.exception) {
      return "the program failed with " + *process.exception + ", not for lack of GPU memory" +
             possible_causes(report, was_refused);
    }
  }
  return "the program failed, but not for lack of GPU memory";
}

std::uint64_t passes_of(const Report& report, std::string_view phase) {
  std::uint64_t passes = 0;
  for (const ProcessReport& process : report.processes) {
    for (const StageReport& stage : process.stages) {
      if (stage.name == phase && stage.device.starts_with("cuda:"))
        passes = std::max(passes, stage.calls);
    }
  }
  return passes;
}

const Caveat* find_caveat(const Report& report, std::string_view kind) {
  const auto found = std::ranges::find(report.caveats, kind, &Caveat::kind);
  return found == report.caveats.end() ? nullptr : &*found;
}

/// Sets all that follows from a run that had room enough.
void state_need(const Report& roomy, std::uint64_t capacity, Fit& fit,
                std::vector<Caveat>& caveats) {
  const HighestPeak need = fullest_gpu(roomy).value_or(HighestPeak{});
  fit.needs = need.reserved;
  judge_certainty(need, capacity, fit, caveats);
  for (const ProcessReport& process : roomy.processes) {
    if (process.peak_rss) {
      fit.host_needs =
          std::max(fit.host_needs.value_or(0), *process.peak_rss + process.skipped_host);
    }
  }
  if (has_caveat(roomy, "offload")) return;  // On another GPU, other weights would be offloaded.
  const Caveat* const nccl = find_caveat(roomy, "nccl");
  const std::uint64_t buffers = nccl == nullptr ? 0 : nccl->size.value_or(0);
  for (const GpuPreset& gpu : gpu_presets()) {
    const std::uint64_t usable = saturating_sub((gpu.total_mib - gpu.context_mib) * mib, buffers);
    if (need.allocated > usable) continue;
    const bool is_sure = range_of_need(need, usable, caveats).second <= usable;
    (is_sure ? fit.gpus : fit.tight_gpus).emplace_back(gpu.key);
  }
}

/// The failure looked like fragmentation, but the job goes on to need more than the GPU has.
void blame_size(const HighestPeak& need, std::uint64_t capacity, Finding& verdict) {
  verdict.kind = Kind::too_large;
  verdict.summary = "the job's tensors take " + format_size(need.allocated) + ", and " +
                    "PyTorch can have " + format_size(capacity) + " of " + verdict.device;
  verdict.advice = "use a smaller batch or shorter sequences";
  verdict.replay = Replay::no_cure;
  verdict.cured_by.reset();
  const auto split = std::ranges::find(verdict.evidence, "Capacity", &Evidence::label);
  if (split != verdict.evidence.end()) verdict.evidence.erase(split + 1, verdict.evidence.end());
}

std::string describe_fitting(const Report& report, const Fit& fit) {
  std::string text = format_size(fit.headroom.value_or(0)) + " to spare";
  const auto leak = std::ranges::find_if(
      report.findings, [](const Finding& finding) { return finding.kind == Kind::leak; });
  if (!fit.complete) {
    text += fit.steps > 0 ? " in the first " + counted(fit.steps, "step")
                          : " in its forward passes, with no training yet";
    text += "; what comes later is unknown";
  }
  if (const Caveat* const offload = find_caveat(report, "offload"))
    text += "; but " + offload->summary;
  if (leak == report.findings.end()) return text;
  return text + (leak->predicted_fail_step ? "; but it leaks, and would run out near step " +
                                                 analysis::grouped(*leak->predicted_fail_step)
                                           : "; but it leaks");
}

}  // namespace

std::pair<const ProcessReport*, const DeviceReport*> fullest_device(const Report& report) {
  const auto reserved = [](const DeviceReport& device) {
    return device.peak_reserved.value_or(device.peak_allocated);
  };
  std::pair<const ProcessReport*, const DeviceReport*> fullest{};
  for (const ProcessReport& process : report.processes) {
    for (const DeviceReport& device : process.devices) {
      if (device.device.starts_with("cuda:") &&
          (fullest.second == nullptr || reserved(device) > reserved(*fullest.second))) {
        fullest = {&process, &device};
      }
    }
  }
  return fullest;
}

std::optional<HighestPeak> fullest_gpu(const Report& report) {
  const DeviceReport* const device = fullest_device(report).second;
  if (device == nullptr) return std::nullopt;
  const std::uint64_t reserved = device->peak_reserved.value_or(device->peak_allocated);
  const Categories parts = device->at_peak.categories.value_or(Categories{});
  return HighestPeak{device->peak_allocated, reserved, device->room.value_or(reserved),
                     parts.parameters + parts.gradients + parts.optimizer};
}

bool has_begun_work(const Report& report) {
  if (steps_of(report) > 0) return true;
  const DeviceReport* const device = fullest_device(report).second;
  const std::uint64_t passes = passes_of(report, "forward");
  return device != nullptr && passes > 0 && passes_of(report, "backward") == 0 &&
         (passes >= least_inference_passes || device->events >= least_inference_events);
}

std::string describe_progress(const Report& report) {
  const std::uint64_t peak = fullest_gpu(report).value_or(HighestPeak{}).reserved;
  std::string text = "still importing, loading or compiling";
  if (steps_of(report) > 0) {
    text = counted(steps_of(report), "step") + " done";
  } else if (passes_of(report, "forward") > 0) {
    text = "the model is running";
  }
  return peak == 0 ? text : text + "; " + format_size(peak) + " of the GPU so far";
}

std::optional<int> gpus_asked_for(const Report& report) {
  if (!report.stop || report.stop->reason != "missing_gpu") return std::nullopt;
  return parse_number<std::uint16_t>(report.stop->detail).value_or(most_gpus) + 1;
}

bool exceeds_any_setting(const Report& failed, const Report& unbounded) {
  return fullest_gpu(unbounded).value_or(HighestPeak{}).allocated >
         fullest_gpu(failed).value_or(HighestPeak{}).usable_capacity;
}

std::optional<std::uint64_t> steps_to_measure_need(const Report& report) {
  if (report.outcome != Outcome::device_oom) return std::nullopt;
  if (!report.findings.empty() && grows_without_end(report.findings.front())) return std::nullopt;
  return steps_of(report) + steps_after_failure;
}

void assess_fit(Report& report, const Report* unbounded, bool was_refused) {
  Fit& fit = report.fit.emplace();
  fit.steps = steps_of(report);
  fit.summary = obstacle_in(report, was_refused);
  if (!fit.summary.empty()) return;
  fit.complete = report.outcome == Outcome::finished;
  fit.fits = report.outcome != Outcome::device_oom;
  fit.certain = true;
  const HighestPeak fullest = fullest_gpu(report).value_or(HighestPeak{});
  const std::uint64_t capacity = fullest.usable_capacity;
  if (*fit.fits) {
    fit.headroom = saturating_sub(capacity, fullest.reserved);
    fit.summary = describe_fitting(report, fit);
    state_need(report, capacity, fit, report.caveats);
    return;
  }
  fit.summary = "it runs out of memory " + (fit.steps == 0 ? "before its first step ends"
                                                           : "after " + counted(fit.steps, "step"));
  Finding* const verdict = report.findings.empty() ? nullptr : &report.findings.front();
  if (unbounded != nullptr && verdict != nullptr && verdict->kind == Kind::fragmentation &&
      exceeds_any_setting(report, *unbounded)) {
    blame_size(fullest_gpu(*unbounded).value_or(HighestPeak{}), capacity, *verdict);
  }
  if (verdict != nullptr && verdict->cured_by) {
    fit.summary += ", but may fit with the allocator setting below";
  }
  // One that was cut before it got past the failure has shown nothing new.
  if (unbounded == nullptr || !obstacle_in(*unbounded).empty() ||
      unbounded->outcome == Outcome::device_oom ||
      (unbounded->outcome != Outcome::finished && steps_of(*unbounded) <= fit.steps)) {
    return;
  }
  const HighestPeak need = fullest_gpu(*unbounded).value_or(HighestPeak{});
  fit.summary += "; it needs " + format_size(need.reserved) + ", of which " +
                 format_size(need.allocated) + " is tensors";
  fit.full_size = *fullest_device(*unbounded).second;
  for (const Caveat& later : unbounded->caveats) {
    if (!has_caveat(report, later.kind)) report.caveats.push_back(later);
  }
  state_need(*unbounded, capacity, fit, report.caveats);
}

}  // namespace memgauge::simulate
