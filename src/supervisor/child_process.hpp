#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "model/exit_status.hpp"

namespace memgauge::supervisor {

struct SpawnOptions {
  /// The signals that the child starts with blocked.
  sigset_t blocked{};
  /// A descriptor to be its standard input, in which case it gets no output either.
  std::optional<int> input{};
  /// Descriptors to be its standard output and error.
  std::optional<int> output{};
  std::optional<int> errors{};
};

/// From what `waitpid` gives.
ExitStatus status_from(int wait_status);

/// Starts a program that is found on PATH. Throws Error.
pid_t spawn(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
            const SpawnOptions& options);

}  // namespace memgauge::supervisor
