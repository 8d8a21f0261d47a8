#include "simulate/shrink.hpp"

#include <algorithm>

#include "analysis/wording.hpp"
#include "memgauge/error.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"
#include "simulate/fit.hpp"
#include "simulate/gpu_names.hpp"

namespace memgauge::simulate {
namespace {

/// The optimizer's state is there from the second step, and a peak is inspected in the third.
constexpr std::uint64_t fewest_trial_steps = 3;
constexpr std::uint64_t steps_after_peak = 2;
/// Of the peak: a level this near is as good as the peak.
constexpr Fraction near_peak_share{199, 200};
constexpr double spare_seconds = 10;
/// Of a preset's memory: a GPU that gave PyTorch more or less than this is described by its size.
constexpr Fraction preset_tolerance{1, 20};

const Finding* verdict_of(const Report& report) {
  return report.findings.empty() ? nullptr : &report.findings.front();
}

bool will_run_out(const Finding& finding) {
  return finding.kind == Kind::leak && finding.predicted_fail_step &&
         finding.device.starts_with("cuda:");
}

std::string describe_gpu(const DeviceReport& device, std::uint64_t usable) {
  std::string capacity = "--capacity " + std::to_string(usable / mib) + "MiB";
  try {
    const GpuPreset& preset = find_gpu(device.name.value_or(""));
    const std::uint64_t usual = (preset.total_mib - preset.context_mib) * mib;
    const bool is_usual =
        std::max(usual, usable) - std::min(usual, usable) <= preset_tolerance.of(usual);
    return "--gpu " + std::string(preset.key) + (is_usual ? "" : " " + capacity);
  } catch (const Error&) {
    return capacity;
  }
}

}  // namespace

TrialLength trial_length(const Report& baseline) {
  const auto [process, device] = fullest_device(baseline);
  if (device == nullptr) return {fewest_trial_steps, {}};
  Place peak = device->at_peak.place;
  if (baseline.outcome == Outcome::device_oom) {
    peak.step = process->steps;
    peak.seconds = process->seconds;
  } else {
    const auto first = std::ranges::find_if(device->trend, [device = device](const TrendPoint& at) {
      return at.peak >= near_peak_share.of(device->peak_allocated);
    });
    if (first != device->trend.end()) peak.step = std::min(peak.step, first->step);
  }
  TrialLength length{std::max(fewest_trial_steps, peak.step + steps_after_peak), {}};
  if (process->steps == 0 && has_begun_work(baseline))
    length.seconds = (2 * peak.seconds) + spare_seconds;
  return length;
}

bool had_room_enough(const Report& baseline) {
  const DeviceReport* const device = fullest_device(baseline).second;
  return baseline.outcome != Outcome::device_oom && device != nullptr && device->retries == 0 &&
         device->ooms == 0;
}

Planner::Job describe_job(const Report& baseline, const Report& unlimited) {
  const bool fits = baseline.outcome != Outcome::device_oom;
  std::vector<PeakCause> causes = find_peak_causes(unlimited);
  if (!fits) std::ranges::move(find_peak_causes(baseline), std::back_inserter(causes));
  return {peak_contents(unlimited, std::move(causes)),
          fullest_gpu(baseline).value_or(HighestPeak{}).usable_capacity, fits,
          !fits && !steps_to_measure_need(baseline)};
}

std::string obstacle_to_comparing(Report trial, const Report& unlimited, TrialLength length) {
  assess_fit(trial);
  const Fit fit = trial.fit.value_or(Fit{});
  if (!fit.fits) return fit.summary;
  const ProcessReport* const unchanged = fullest_device(unlimited).first;
  const std::uint64_t steps = std::min(length.steps, unchanged == nullptr ? 0 : unchanged->steps);
  if (!*fit.fits || fit.complete || fit.steps >= steps) return "";
  return "time ran out before step " + analysis::grouped(steps) + "; raise --seconds";
}

std::optional<PeakContents> peak_if_fitting(const Report& trial, const Planner::Job& job) {
  if (trial.outcome == Outcome::device_oom || (job.leaks && trial.outcome != Outcome::finished &&
                                               std::ranges::any_of(trial.findings, will_run_out)))
    return std::nullopt;
  return peak_contents(trial, find_peak_causes(trial));
}

std::size_t most_trials_at_once(const Report& baseline, std::uint64_t available_memory) {
  std::uint64_t resident = 0;
  for (const ProcessReport& process : baseline.processes) resident += process.peak_rss.value_or(0);
  // A run that failed early has not shown all that it takes.
  return std::max<std::size_t>(available_memory / std::max<std::uint64_t>(2 * resident, mib), 1);
}

std::optional<std::string> smallest_gpu_for(std::uint64_t reserved) {
  for (const GpuPreset& gpu : gpu_presets()) {
    if (reserved <= (gpu.total_mib - gpu.context_mib) * mib) return std::string(gpu.key);
  }
  return std::nullopt;
}

std::optional<std::string> options_to_shrink(const Report& report) {
  const Finding* const verdict = verdict_of(report);
  if (report.outcome != Outcome::device_oom || verdict == nullptr ||
      (verdict->kind != Kind::too_large && verdict->kind != Kind::batch_spike))
    return std::nullopt;
  for (const ProcessReport& process : report.processes) {
    for (const DeviceReport& device : process.devices) {
      if (process.pid == verdict->pid && device.device == verdict->device && device.room &&
          device.device.starts_with("cuda:"))
        return describe_gpu(device, *device.room);
    }
  }
  return std::nullopt;
}

}  // namespace memgauge::simulate
