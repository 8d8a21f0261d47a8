#pragma once

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <tuple>
#include <vector>

namespace memgauge::supervisor {

/// Holds back some signals, so that we can wait for them. Those left over at the end are dropped.
class HeldSignals {
 public:
  explicit HeldSignals(const std::vector<int>& signals) {
    sigemptyset(&set_);
    for (const int signal : signals) sigaddset(&set_, signal);
    std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If ignored, exit statuses are thrown away.
    ::pthread_sigmask(SIG_BLOCK, &set_, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  ~HeldSignals() {
    while (next({}) > 0) {
    }
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

  [[nodiscard]] const sigset_t& before() const { return before_; }

  /// Zero if none came in time, or the wait was interrupted.
  [[nodiscard]] int next(std::chrono::milliseconds patience) const {
    const timespec wait{patience.count() / 1000, patience.count() % 1000 * 1'000'000};
    return std::max(::sigtimedwait(&set_, nullptr, &wait), 0);
  }

 private:
  sigset_t set_{};
  sigset_t before_{};
};

}  // namespace memgauge::supervisor
