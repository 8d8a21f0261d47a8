#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// What launchers tell a process about its job, through the environment.
namespace memgauge::recorder {

/// This machine's name, fit for a file name.
std::string host_name();

/// This process's place in its job: the host, and its task's number if it has one. Fit for a file
/// name.
std::string task_name();

/// What this process's files in a run's folder are called.
std::string file_stem();

/// Whether a file of a run is named for a task on this machine.
bool is_of_this_host(const std::filesystem::path& file);

/// Makes `folder` this job's. Throws Error if it holds another job, or a run that has ended in
/// this task's place: commands that follow each other in one allocation have the same job id.
void claim_for_job(const std::filesystem::path& folder,
                   const std::optional<std::string>& launched_job = std::nullopt);

/// The job's id, if other tasks or nodes may be running the same command.
std::optional<std::string> id_among_tasks(const std::optional<std::string>& launched_job);

std::optional<std::string> rank();

/// The process's rank, and whether its GPU is virtual.
std::vector<std::pair<std::string, std::string>> metadata_of_job();

}  // namespace memgauge::recorder
