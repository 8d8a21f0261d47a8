#include "supervisor/reporting_role.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "formats/recording/run_folder.hpp"
#include "memgauge/error.hpp"
#include "recorder/job.hpp"

namespace memgauge::supervisor {
namespace {

/// Three seconds, well before a launcher follows SIGTERM with SIGKILL.
constexpr int other_rank_checks = 60;
constexpr std::chrono::milliseconds other_rank_pause{50};

}  // namespace

ReportingRole claim_reporting_role(const std::filesystem::path& folder, bool command_failed) try {
  const auto own_commands = [&] {
    return formats::list_run(folder, recorder::is_of_this_host).commands;
  };
  // A very short task may end before its neighbours have begun.
  const auto young = formats::claim_time(folder) + std::chrono::seconds(1);
  const auto now = std::filesystem::file_time_type::clock::now();
  if (recorder::rank() && young > now) {
    std::this_thread::sleep_for(
        std::min<std::chrono::nanoseconds>(young - now, std::chrono::seconds(1)));
  }
  std::vector<ExitStatus> own = own_commands();
  // The other ranks tend to follow at once. If not, their launcher may kill all of us unheard.
  for (int wait = 0; std::ranges::any_of(own, &ExitStatus::running); ++wait) {
    if (!command_failed) return {.tells_verdict = false};
    if (wait == other_rank_checks) break;
    std::this_thread::sleep_for(other_rank_pause);
    own = own_commands();
  }
  ReportingRole role;
  // Restarts add commands, and so get a verdict of their own.
  const std::string round = recorder::host_name() + "-" + std::to_string(own.size());
  role.tells_verdict = own.size() < 2 || formats::claim_verdict(folder, round);
  const std::vector<ExitStatus> all = formats::list_run(folder).commands;
  role.has_other_nodes = all.size() > own.size();
  // Another node's lock may not show here.
  const auto is_open = [](const ExitStatus& command) { return !command.code && !command.signal; };
  role.is_last_node = std::ranges::count_if(all, is_open) <= std::ranges::count_if(own, is_open);
  return role;
} catch (const Error&) {
  return {};  // The report will say what is wrong with the folder.
}

}  // namespace memgauge::supervisor
