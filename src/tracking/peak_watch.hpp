#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "model/fraction.hpp"
#include "tracking/record.hpp"

namespace memgauge::tracking {

/// Tells when the program is back where its GPUs' peak was reached, so that its objects can be
/// inspected there. No Python runs in a backward pass, so for a peak inside one that is the last
/// allocation before it.
class PeakWatch {
 public:
  /// `rise` is by how much the allocation raised its GPU's peak. True if it is time to inspect.
  bool see(StackNumber stack, Phase phase, std::uint64_t level, std::uint64_t rise) {
    if (phase != Phase::backward) latest_ = {stack, phase, level};
    if (rise > 0) {
      peak_ += rise;
      at_peak_ = latest_;
    }
    if (stack != awaited_.stack || phase != awaited_.phase || level < awaited_.level) [[likely]]
      return false;
    awaited_ = never;
    inspected_peak_ = peak_;
    ++inspections_;
    is_due_ = true;
    return true;
  }

  void end_round() {
    // The first two rounds make the gradients and the optimizer's state.
    if (++rounds_ < 2 || inspections_ >= most_inspections || at_peak_.phase == Phase::none ||
        peak_ <= notable_rise.of(inspected_peak_)) {
      return;
    }
    // Batches differ, so the longer it takes, the lower a level will do.
    const bool is_awaited = awaited_.level != never.level && awaited_.stack == at_peak_.stack;
    const std::uint64_t level = is_awaited ? awaited_.level : at_peak_.level;
    awaited_ = at_peak_;
    awaited_.level = std::max(lowering.of(level), lowest_level.of(at_peak_.level));
  }

  [[nodiscard]] bool is_due() const { return is_due_; }
  bool take_is_due() { return std::exchange(is_due_, false); }

 private:
  struct Point {
    StackNumber stack;
    Phase phase;
    std::uint64_t level;
  };

  static constexpr Point never{StackNumber::none, Phase::none, UINT64_MAX};
  static constexpr std::uint64_t most_inspections = 8;
  static constexpr Fraction notable_rise{11, 10};
  static constexpr Fraction lowering{49, 50};
  static constexpr Fraction lowest_level{3, 4};

  Point awaited_ = never;
  Point latest_{};
  Point at_peak_{};
  /// Summed over the GPUs.
  std::uint64_t peak_ = 0;
  std::uint64_t inspected_peak_ = 0;
  std::uint64_t rounds_ = 0;
  std::uint64_t inspections_ = 0;
  bool is_due_ = false;
};

}  // namespace memgauge::tracking
