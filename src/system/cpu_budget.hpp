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

  [[nodiscard]] bool has_credit() const {
    return Clock::now() + (share * head_start_) >= paid_until_;
  }

  void spend(Clock::duration work) {
    paid_until_ = std::max(paid_until_, Clock::now()) + (share * work);
  }

 private:
  static constexpr int share = 100;

  Clock::duration head_start_;
  Clock::time_point paid_until_;
};

}  // namespace memgauge::system
