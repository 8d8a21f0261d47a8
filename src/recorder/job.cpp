#include "recorder/job.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "formats/recording/run_folder.hpp"
#include "model/metadata.hpp"
#include "model/text.hpp"

#include "system/system.hpp"

namespace memgauge::recorder {
namespace {

std::uint64_t number_in(const char* name) {
  return parse_number<unsigned>(system::environment_value(name).value_or("")).value_or(0);
}

std::uint64_t world_size() {
  for (const char* name :
       {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::uint64_t size = number_in(name); size > 0) return size;
  }
  return 1;
}

std::uint64_t restarts() {
  return number_in("TORCHELASTIC_RESTART_COUNT") + number_in("SLURM_RESTART_COUNT");
}

/// The same for every process of one job. Nothing without a launcher.
std::optional<std::string> job_id() {
  if (auto id = system::environment_value("MEMGAUGE_JOB")) return id;
  if (const auto id = system::environment_value("SLURM_JOB_ID")) {
    return "slurm " + *id + "." + system::environment_value("SLURM_STEP_ID").value_or("batch");
  }
  for (const char* name : {"PBS_JOBID", "LSB_JOBID", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID"}) {
    if (const auto id = system::environment_value(name); id && id != "none")
      return name + (" " + *id);
  }
  // torchrun without a run id: its ranks on one node are the children of one agent.
  if (system::environment_value("LOCAL_RANK"))
    return host_name() + " " + std::to_string(system::parent_id());
  return std::nullopt;
}

/// What is left of `name` without a `mark` and a number at its end.
std::string_view without_number(std::string_view name, char mark) {
  const std::size_t at = name.rfind(mark);
  const bool has_one = at != std::string_view::npos && parse_number<unsigned>(name.substr(at + 1));
  return has_one ? name.substr(0, at) : name;
}

/// A name that ends in a dot and a number would be taken for a shorter one with a rank.
std::string host_in_file_names() {
  std::string name = host_name();
  if (const std::size_t dot = without_number(name, '.').size(); dot < name.size()) name[dot] = '_';
  return name;
}

}  // namespace

std::optional<std::string> rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (auto value = system::environment_value(name)) return value;
  }
  // A batch script has SLURM_PROCID too, but is no rank.
  return system::environment_value("SLURM_STEP_ID") ? system::environment_value("SLURM_PROCID")
                                                    : std::nullopt;
}

std::optional<std::string> id_among_tasks(const std::optional<std::string>& launched_job) {
  const bool has_company =
      launched_job || system::environment_value("MEMGAUGE_JOB") || world_size() > 1;
  const std::optional<std::string> id = job_id();
  return !has_company ? std::nullopt : id ? id : launched_job;
}

std::string host_name() {
  std::string name = system::environment_value("MEMGAUGE_HOSTNAME").value_or(system::host_name());
  std::ranges::replace(name, '/', '_');
  return name;
}

std::string task_name() {
  for (const char* name : {"RANK", "NODE_RANK", "SLURM_PROCID", "SLURM_NODEID", "PMIX_RANK"}) {
    const auto number = parse_number<unsigned>(system::environment_value(name).value_or(""));
    if (number) return host_in_file_names() + "." + std::to_string(*number);
  }
  return host_in_file_names();
}

std::string file_stem() { return task_name() + "-" + std::to_string(system::process_id()); }

bool is_of_this_host(const std::filesystem::path& file) {
  const std::string name = file.stem().string();
  return without_number(without_number(without_number(name, '_'), '-'), '.') ==
         host_in_file_names();
}

void claim_for_job(const std::filesystem::path& folder,
                   const std::optional<std::string>& launched_job) {
  const bool shared_on_purpose = system::environment_value("MEMGAUGE_JOB") || restarts() > 0;
  const std::optional<std::string> id = job_id();
  formats::claim_folder(folder, id ? id : launched_job,
                        shared_on_purpose ? std::nullopt : std::optional(task_name()));
}

std::vector<std::pair<std::string, std::string>> metadata_of_job() {
  std::vector<std::pair<std::string, std::string>> metadata;
  if (const auto value = rank()) {
    metadata.emplace_back(metadata::rank, *value);
    metadata.emplace_back(metadata::restarts, std::to_string(restarts()));
    // Under `fit`, one rank stands for all.
    if (!system::environment_value("MEMGAUGE_FIT"))
      metadata.emplace_back(metadata::world_size, std::to_string(world_size()));
  }
  if (system::environment_value("MEMGAUGE_VIRTUAL_GPU"))
    metadata.emplace_back(metadata::is_virtual, "1");
  return metadata;
}

}  // namespace memgauge::recorder
