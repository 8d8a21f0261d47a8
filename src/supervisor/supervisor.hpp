#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/exit_status.hpp"

namespace memgauge::supervisor {

/// Runs a command to its end on our terminal, and leaves how it ended in `folder`. A signal that
/// is sent to us reaches it exactly once. Other threads must block all signals. Throws Error if the
/// command cannot be started.
ExitStatus supervise(const std::vector<std::string>& arguments,
                     const std::vector<std::string>& environment,
                     const std::filesystem::path& folder);

/// The same without a folder.
ExitStatus run_unrecorded(const std::vector<std::string>& arguments,
                          const std::vector<std::string>& environment);

}  // namespace memgauge::supervisor
