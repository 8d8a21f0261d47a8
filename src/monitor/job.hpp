#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

// What launchers tell a process about its job, through the environment.
namespace memgauge::monitor {

/// Nothing if the variable is unset or empty.
std::optional<std::string> environment_value(const char* name);

/// The same for every process of one job, and for no other job's. Nothing without a launcher.
std::optional<std::string> job_id();

/// The process's rank, and whether its GPU is virtual.
std::vector<std::pair<std::string, std::string>> facts_of_job();

}  // namespace memgauge::monitor
