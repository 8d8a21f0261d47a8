#include "monitor/job.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "formats/run_folder.hpp"
#include "model/facts.hpp"
#include "model/text.hpp"

#include "system/system.hpp"

namespace memgauge::monitor {
namespace {

bool is_above(const char* name, unsigned floor) {
  return parse_number<unsigned>(environment_value(name).value_or("")) > floor;
}

/// The same for every process of one job. Nothing without a launcher.
std::optional<std::string> job_id() {
  if (auto id = environment_value("MEMGAUGE_JOB")) return id;
  if (const auto id = environment_value("SLURM_JOB_ID")) {
    return "slurm " + *id + "." + environment_value("SLURM_STEP_ID").value_or("batch");
  }
  for (const char* name : {"PBS_JOBID", "LSB_JOBID", "PMIX_NAMESPACE", "TORCHELASTIC_RUN_ID"}) {
    if (const auto id = environment_value(name); id && id != "none") return name + (" " + *id);
  }
  // torchrun without a run id: its ranks on one node are the children of one agent.
  if (environment_value("LOCAL_RANK"))
    return host_name() + " " + std::to_string(system::parent_id());
  return std::nullopt;
}

}  // namespace

std::optional<std::string> environment_value(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> rank() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (auto value = environment_value(name)) return value;
  }
  // A batch script has SLURM_PROCID too, but is no rank.
  return environment_value("SLURM_STEP_ID") ? environment_value("SLURM_PROCID") : std::nullopt;
}

std::optional<std::string> id_among_tasks(const std::optional<std::string>& launched_job) {
  const bool has_company = launched_job || environment_value("MEMGAUGE_JOB") ||
                           is_above("WORLD_SIZE", 1) || is_above("OMPI_COMM_WORLD_SIZE", 1) ||
                           is_above("PMI_SIZE", 1) || is_above("SLURM_STEP_NUM_TASKS", 1);
  const std::optional<std::string> id = job_id();
  return !has_company ? std::nullopt : id ? id : launched_job;
}

std::string host_name() {
  std::string name = environment_value("MEMGAUGE_HOSTNAME").value_or(system::host_name());
  std::ranges::replace(name, '/', '_');
  return name;
}

std::string seat_name() {
  for (const char* name : {"RANK", "NODE_RANK", "SLURM_PROCID", "SLURM_NODEID", "PMIX_RANK"}) {
    const auto number = parse_number<unsigned>(environment_value(name).value_or(""));
    if (number) return host_name() + "." + std::to_string(*number);
  }
  return host_name();
}

std::string file_stem() { return seat_name() + "-" + std::to_string(system::process_id()); }

bool is_of_this_host(const std::filesystem::path& file) {
  const std::string name = file.stem().string();
  const std::string host = host_name();
  return name.starts_with(host) && name.find_first_of(".-", host.size()) == host.size() &&
         name.find_first_not_of(".-0123456789", host.size()) == std::string::npos;
}

void claim_for_job(const std::filesystem::path& folder,
                   const std::optional<std::string>& launched_job) {
  const bool shared_on_purpose = environment_value("MEMGAUGE_JOB") ||
                                 is_above("TORCHELASTIC_RESTART_COUNT", 0) ||
                                 is_above("SLURM_RESTART_COUNT", 0);
  const std::optional<std::string> id = job_id();
  formats::claim_folder(folder, id ? id : launched_job,
                        shared_on_purpose ? std::nullopt : std::optional(seat_name()));
}

std::vector<std::pair<std::string, std::string>> facts_of_job() {
  std::vector<std::pair<std::string, std::string>> facts;
  if (const auto value = rank()) facts.emplace_back(fact::rank, *value);
  if (environment_value("MEMGAUGE_VIRTUAL_GPU")) facts.emplace_back(fact::is_virtual, "1");
  return facts;
}

}  // namespace memgauge::monitor
