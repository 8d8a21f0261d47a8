#include "supervisor/trial.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <thread>
#include <utility>

#include "formats/recording/run_folder.hpp"
#include "model/size.hpp"
#include "recorder/job.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/process_memory.hpp"
#include "sensors/process_tree.hpp"
#include "supervisor/child_process.hpp"
#include "supervisor/held_signals.hpp"
#include "supervisor/watchdog.hpp"
#include "system/locked_file.hpp"
#include "system/trial_protocol.hpp"

namespace memgauge::supervisor {
namespace {

using Clock = std::chrono::steady_clock;

/// Half a second, in which trackers of shared memory clean up.
constexpr int rounds_for_trackers = 50;
constexpr std::chrono::milliseconds deadline_interval{50};
constexpr std::chrono::seconds progress_interval{5};

/// Orphans become our children, so the tree holds all that the command started, and nothing else.
void end_descendants(std::int64_t spared) {
  for (int attempt = 0; attempt < most_kill_rounds; ++attempt) {
    std::vector<std::int64_t> tree = sensors::list_process_tree("/proc", ::getpid());
    std::erase_if(tree, Watchdog::is_one);
    std::erase(tree, spared);
    if (tree.size() <= 1) return;
    // A tracker is left until last, to remove the shared memory of those that it outlives.
    for (const std::int64_t pid : std::span(tree).subspan(1)) {
      if (attempt >= rounds_for_trackers ||
          !sensors::command_has("/proc", pid, {"resource_tracker", "torch_shm_manager"})) {
        ::kill(static_cast<pid_t>(pid), SIGKILL);
      }
    }
    std::this_thread::sleep_for(kill_pause);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

ExitStatus wait_for(pid_t command, const HeldSignals& signals, TrialLimits limits,
                    const TrialCallbacks& callbacks) {
  using Seconds = std::chrono::duration<double>;
  const auto start = Clock::now();
  bool awaits_work = limits.seconds_to_begin > 0;
  auto deadline = start + Seconds(awaits_work ? limits.seconds_to_begin : limits.seconds);
  for (auto next_progress = start + progress_interval; Clock::now() < deadline;) {
    if (Clock::now() >= next_progress) {
      const bool has_begun = callbacks.on_progress(Seconds(Clock::now() - start).count());
      if (has_begun && std::exchange(awaits_work, false)) {
        deadline = Clock::now() + Seconds(limits.seconds);
      }
      next_progress = Clock::now() + progress_interval;
    }
    const int signal = signals.next(deadline_interval);
    if (signal == system::trial_stop_signal) break;
    if (signal != 0 && signal != SIGCHLD) return {.code = {}, .signal = signal, .stopped = true};
    if (int status = 0; ::waitpid(command, &status, WNOHANG) == command) return status_from(status);
  }
  return {.code = {}, .signal = {}, .stopped = true};
}

}  // namespace

ExitStatus run_trial(const std::vector<std::string>& arguments,
                     std::vector<std::string> environment, const std::filesystem::path& folder,
                     TrialLimits limits, int output, int errors, const TrialCallbacks& callbacks) {
  system::LockedFile exit_file(folder, recorder::file_stem(), formats::exit_extension);
  const std::vector<std::string> added{
      std::string(system::trial_supervisor_variable) + "=" + std::to_string(::getpid()),
      std::string(system::trial_steps_variable) + "=" + std::to_string(limits.steps)};
  environment.insert(environment.end(), added.begin(), added.end());
  const HeldSignals signals({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, system::trial_stop_signal});
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  auto command = static_cast<pid_t>(callbacks.start(added));
  if (command == 0) {
    command = spawn(arguments, environment,
                    {.blocked = signals.before(), .output = output, .errors = errors});
  }
  const ExitStatus status = wait_for(command, signals, limits, callbacks);
  end_descendants(callbacks.spared());
  exit_file.append(formats::encode_exit(status));
  return status;
}

std::uint64_t available_memory() {
  const auto machine = sensors::read_machine_memory("/proc");
  const std::uint64_t available = machine ? machine->available : 0;
  const auto cgroup = sensors::read_cgroup_memory("/").value;
  if (!cgroup || !cgroup->limit) return available;
  return std::min(available, saturating_sub(*cgroup->limit, cgroup->working_set));
}

void end_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGTERM); }

}  // namespace memgauge::supervisor
