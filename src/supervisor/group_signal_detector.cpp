#include "supervisor/group_signal_detector.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <string>
#include <thread>

#include "memgauge/error.hpp"
#include "sensors/kernel_text.hpp"
#include "supervisor/child_process.hpp"

namespace memgauge::supervisor {
namespace {

/// A sender that goes process by process needs a few milliseconds; the command waits meanwhile.
constexpr int signal_checks = 10;
constexpr std::chrono::milliseconds signal_check_pause{5};

}  // namespace

void GroupSignalDetector::start() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  SpawnOptions options{.input = ends[0]};
  sigfillset(&options.blocked);
  try {
    pid_ = spawn({"cat"}, {}, options);
  } catch (const Error&) {
    pid_ = 0;
  }
  ::close(ends[0]);
  lifeline_ = ends[1];
}

void GroupSignalDetector::stop() {
  ::close(lifeline_);
  lifeline_ = -1;
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  pid_ = 0;
}

std::uint64_t GroupSignalDetector::pending() const {
  const std::string status =
      sensors::read_text("/proc/" + std::to_string(pid_) + "/status").value_or("");
  const std::string mask(sensors::find_field(status, "ShdPnd").value_or("0"));
  std::uint64_t signals = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), signals, 16);
  return signals;
}

bool GroupSignalDetector::also_received(int signal) {
  const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(signal - 1);
  for (int attempt = 0; pid_ != 0 && ((unclaimed_ | pending()) & bit) == 0; ++attempt) {
    if (attempt == signal_checks) return false;
    std::this_thread::sleep_for(signal_check_pause);
  }
  if (pid_ == 0) return false;
  // Only a new detector can see the same signal a second time.
  unclaimed_ = (unclaimed_ | pending()) & ~bit;
  stop();
  start();
  return true;
}

}  // namespace memgauge::supervisor
