#include "supervisor/supervisor.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <ctime>
#include <thread>

#include "formats/recording/run_folder.hpp"
#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "recorder/job.hpp"
#include "recorder/machine_recorder.hpp"
#include "supervisor/child_process.hpp"
#include "supervisor/group_signal_detector.hpp"
#include "supervisor/held_signals.hpp"
#include "supervisor/unmonitored_watch.hpp"
#include "system/gaps.hpp"
#include "system/locked_file.hpp"
#include "system/own_output.hpp"

namespace memgauge::supervisor {
namespace {

namespace fs = std::filesystem;

/// A process that uses PyTorch lives for longer than this.
constexpr std::chrono::milliseconds tree_interval{250};
/// The report waits this long at most for helpers that outlive the command.
constexpr int last_writer_checks = 30;
constexpr std::chrono::milliseconds last_writer_pause{10};

/// Those that are meant for the command, and the one that says it has ended.
std::vector<int> relayed_signals() {
  std::vector signals{SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                      SIGUSR2, SIGALRM, SIGABRT, SIGXCPU, SIGPWR};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) signals.push_back(signal);
  return signals;
}

ExitStatus wait_for(pid_t command, const HeldSignals& signals, GroupSignalDetector& detector) {
  int status = 0;
  while (::waitpid(command, &status, WNOHANG) == 0) {
    const int signal = signals.next(std::chrono::hours(1));
    if (signal == 0 || signal == SIGCHLD) continue;
    const bool has_it = detector.also_received(signal) && ::getpgid(command) == ::getpgrp();
    if (!has_it) ::kill(command, signal);
  }
  return status_from(status);
}

std::unique_ptr<recorder::Poller> watch_for_unmonitored(const fs::path& folder, pid_t command) {
  try {
    return std::make_unique<recorder::Poller>(
        "memgauge-tree", tree_interval,
        [watch = UnmonitoredWatch(folder, command)]() mutable { watch.look(); });
  } catch (const std::system_error&) {
    system::note_gap("cannot start a thread; processes that run without memgauge go unnoticed");
    return nullptr;
  }
}

/// Helpers such as multiprocessing's resource tracker outlive their parent by a moment.
void wait_for_last_writers(const fs::path& folder) {
  try {
    auto files = formats::list_run(folder, recorder::is_of_this_host).recordings;
    for (int attempt = 0; attempt < last_writer_checks; ++attempt) {
      std::erase_if(files, [](const fs::path& f) { return !system::LockedFile::has_writer(f); });
      if (files.empty()) return;
      std::this_thread::sleep_for(last_writer_pause);
    }
  } catch (const Error&) {
    return;  // The folder has vanished, which the report will say.
  }
}

}  // namespace

ExitStatus run_unrecorded(const std::vector<std::string>& arguments,
                          const std::vector<std::string>& environment) {
  const HeldSignals signals(relayed_signals());
  GroupSignalDetector detector;
  return wait_for(spawn(arguments, environment, {.blocked = signals.before()}), signals, detector);
}

ExitStatus supervise(const std::vector<std::string>& arguments,
                     const std::vector<std::string>& environment, const fs::path& folder) {
  system::LockedFile exit_file(folder, recorder::file_stem(), formats::exit_extension);
  exit_file.reserve(64);
  const HeldSignals signals(relayed_signals());
  GroupSignalDetector detector;
  pid_t command = 0;
  try {
    command = spawn(arguments, environment, {.blocked = signals.before()});
  } catch (const Error&) {
    const system::OwnOutput own;
    std::error_code ignored;
    fs::remove(exit_file.path(), ignored);
    formats::release_unused_folder(folder);
    throw;
  }
  recorder::MachineRecorder machine(folder, command);
  const auto watch = watch_for_unmonitored(folder, command);
  ExitStatus status = wait_for(command, signals, detector);
  status.rank = parse_number<std::int64_t>(recorder::rank().value_or(""));
  exit_file.append(formats::encode_exit(status));
  machine.stop();
  wait_for_last_writers(folder);
  return status;
}

}  // namespace memgauge::supervisor
