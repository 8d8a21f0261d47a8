#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "memgauge/report.hpp"
#include "simulate/planner.hpp"

// Between `shrink`'s runs and its planner: how long a trial is, and what its report says.
namespace memgauge::simulate {

/// When a short trial has shown the peak.
struct TrialLength {
  std::uint64_t steps = 0;
  /// Only for a job that has no steps.
  std::optional<double> seconds;
};

/// From a run on the user's GPU.
TrialLength trial_length(const Report& baseline);

/// The run fitted, and PyTorch never had to free its cache, so a limit made no difference.
bool had_room_enough(const Report& baseline);

/// `baseline` ran on the user's GPU, and `unlimited` had room enough. Throws Error.
Planner::Job describe_job(const Report& baseline, const Report& unlimited);

/// Why a trial cannot be compared with the unchanged run. Empty if it can, or ran out of memory.
std::string obstacle_to_comparing(Report trial, const Report& unlimited, TrialLength length);

/// Nothing if it ran out of memory, or if the job died of a leak and still has one. Throws Error.
std::optional<PeakContents> peak_if_fitting(const Report& trial, const Planner::Job& job);

/// How many trials the host's memory has room for, beside their fork servers.
std::size_t most_trials_at_once(const Report& baseline, std::uint64_t available_memory);

/// The preset with the least memory that has room for so many bytes.
std::optional<std::string> smallest_gpu_for(std::uint64_t reserved);

/// The options that describe the GPU on which a run died of its size, such as "--gpu L4". Nothing
/// if it died of something else, or did not.
std::optional<std::string> options_to_shrink(const Report& report);

}  // namespace memgauge::simulate
