#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/exit_status.hpp"

namespace memgauge::supervisor {

struct TrialLimits {
  double seconds = 0;
  /// Zero for no limit.
  std::uint64_t steps = 0;
};

/// Runs a command until it ends or reaches a limit, ends all that it started, and leaves how it
/// ended in `folder`. Its standard output goes to `output`, and its errors to `errors`. If we are
/// interrupted, the result has our signal and is `stopped`. Other threads must block all signals.
/// Throws Error if the command cannot be started.
ExitStatus run_trial(const std::vector<std::string>& arguments,
                     std::vector<std::string> environment, const std::filesystem::path& folder,
                     TrialLimits limits, int output, int errors);

}  // namespace memgauge::supervisor
