#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/exit_status.hpp"

namespace memgauge::supervisor {

struct TrialLimits {
  double seconds = 0;
  /// Zero for no limit.
  std::uint64_t steps = 0;
  /// If not zero, `seconds` count from when the job's work begins, which may take this long.
  double seconds_to_begin = 0;
};

struct TrialCallbacks {
  /// Gets the seconds so far, every few seconds. Returns whether the job's work has begun.
  std::function<bool(double)> on_progress;
  /// May start the command as our child in another way, given the variables that were added to the
  /// environment. Returns its process id, or zero.
  std::function<std::int64_t(const std::vector<std::string>&)> start;
  /// A descendant that is to outlive the trial, or zero.
  std::function<std::int64_t()> spared;
};

/// Runs a command until it ends or reaches a limit, ends all that it started, and leaves how it
/// ended in `folder`. Its standard output goes to `output`, and its errors to `errors`. If we are
/// interrupted, the result has our signal and is `stopped`. Other threads must block all signals.
/// Throws Error if the command cannot be started.
ExitStatus run_trial(const std::vector<std::string>& arguments,
                     std::vector<std::string> environment, const std::filesystem::path& folder,
                     TrialLimits limits, int output, int errors, const TrialCallbacks& callbacks);

/// The host memory that further trials may take, within our cgroup's limit.
std::uint64_t available_memory();

/// This process gets SIGTERM when its parent ends.
void end_with_parent();

}  // namespace memgauge::supervisor
