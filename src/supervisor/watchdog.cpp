#include "supervisor/watchdog.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "sensors/kernel_text.hpp"
#include "sensors/process_tree.hpp"

namespace memgauge::supervisor {
namespace {

std::set<std::int64_t> watchdog_pids;

/// Orphans have left our tree, so they are known by their environment. Their children count too,
/// since a process that renames itself writes over its environment.
std::set<std::int64_t> processes_of_dry_run(const std::filesystem::path& scratch) {
  const std::string entry = std::string(scratch_variable) + "=" + scratch.string() + '\0';
  std::set<std::int64_t> found;
  for (const std::int64_t pid : sensors::list_processes("/proc")) {
    if (found.contains(pid)) continue;
    const auto environment = sensors::read_text("/proc/" + std::to_string(pid) + "/environ");
    if (environment.value_or("").find(entry) == std::string::npos) continue;
    for (const std::int64_t each : sensors::list_process_tree("/proc", pid)) found.insert(each);
  }
  return found;
}

[[noreturn]] void clean_up_when_closed(int pipe, const std::filesystem::path& scratch) {
  ::setsid();  // Out of reach of a signal to our process group.
  // Whoever waits for the end of our output must not wait for this process.
  for (const std::string& name : sensors::list_folder("/proc/self/fd")) {
    if (const int other = parse_number<int>(name).value_or(pipe); other != pipe) ::close(other);
  }
  char never_sent = 0;
  while (::read(pipe, &never_sent, 1) < 0 && errno == EINTR) {
  }
  for (int attempt = 0; attempt < most_kill_rounds; ++attempt) {
    const std::set<std::int64_t> left = processes_of_dry_run(scratch);
    if (left.empty()) break;
    for (const std::int64_t pid : left) ::kill(static_cast<pid_t>(pid), SIGKILL);
    std::this_thread::sleep_for(kill_pause);
  }
  std::error_code ignored;
  std::filesystem::remove_all(scratch, ignored);
  ::_exit(0);
}

}  // namespace

Watchdog::Watchdog(const std::filesystem::path& scratch) {
  std::array<int, 2> ends{};
  pid_ = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (pid_ < 0) throw Error("cannot start a process: " + describe_errno(errno));
  if (pid_ == 0) clean_up_when_closed(ends[0], scratch);
  ::close(ends[0]);
  pipe_ = ends[1];
  watchdog_pids.insert(pid_);
}

void Watchdog::dismiss() {
  if (watchdog_pids.erase(pid_) == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  ::close(pipe_);
}

bool Watchdog::is_one(std::int64_t pid) { return watchdog_pids.contains(pid); }

}  // namespace memgauge::supervisor
