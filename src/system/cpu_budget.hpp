#pragma once

#include <algorithm>
#include <chrono>

#include "system/system.hpp"

namespace memgauge::system {

/// Keeps optional work to a hundredth of the time that passes, after a head start.
class CpuBudget {
 public:
  using Clock = std::chrono::steady_clock;

  explicit CpuBudget(Clock::duration head_start) : head_start_(head_start) {}

  /// The time that must pass to pay for `work`.
  static Clock::duration pause_for(Clock::duration work) { return share * work; }

  [[nodiscard]] Clock::duration time_until_credit() const {
    return std::max(paid_until_ - Clock::now() - pause_for(head_start_), Clock::duration{});
  }

  [[nodiscard]] bool has_credit() const { return time_until_credit() == Clock::duration{}; }

  void spend(Clock::duration work) {
    paid_until_ = std::max(paid_until_, Clock::now()) + pause_for(work);
  }

 private:
  static constexpr int share = 100;

  Clock::duration head_start_;
  Clock::time_point paid_until_;
};

}  // namespace memgauge::system
