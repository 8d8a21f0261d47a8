#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/exit_status.hpp"

namespace memgauge::monitor {

/// Claims `requested`, or without one, a new folder under memgauge-runs/, which the tasks of one
/// job all find. `launched_job` is the job's id if only the command tells it. Throws Error.
std::filesystem::path prepare_run_folder(const std::optional<std::filesystem::path>& requested,
                                         const std::string& program,
                                         const std::optional<std::string>& launched_job);

/// Runs a command to its end on our terminal, and leaves how it ended in `folder`. A signal that
/// is sent to us reaches it exactly once. Other threads must block all signals. Throws Error if the
/// command cannot be started.
ExitStatus supervise(const std::vector<std::string>& arguments,
                     const std::vector<std::string>& environment,
                     const std::filesystem::path& folder);

/// The same without a folder.
ExitStatus run_unrecorded(const std::vector<std::string>& arguments,
                          const std::vector<std::string>& environment);

}  // namespace memgauge::monitor
