#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace memgauge::supervisor {

/// Claims `requested`, or without one, a new folder under memgauge-runs/, which the tasks of one
/// job all find. `launched_job` is the job's id if only the command tells it. Throws Error.
std::filesystem::path prepare_run_folder(const std::optional<std::filesystem::path>& requested,
                                         const std::string& program,
                                         const std::optional<std::string>& launched_job);

}  // namespace memgauge::supervisor
