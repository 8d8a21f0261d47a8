#include "ledger/growth_run.hpp"

#include <algorithm>
#include <utility>
#include "model/fraction.hpp"

namespace memgauge {
namespace {

/// A first high that lies this many pauses before the second is no part of the run.
constexpr std::uint64_t stale_start_factor = 8;
/// In the moving average: it follows a change within a few steps, but not one long pause.
constexpr Fraction latest_wait_weight{1, 4};
constexpr Fraction earlier_waits_weight{3, 4};

}  // namespace

std::uint64_t GrowthRun::average_with(std::uint64_t steps) const {
  return earlier_waits_weight.of(recent_wait) + latest_wait_weight.of(wait_unit * steps);
}

bool GrowthRun::is_new_high(const SiteSample& mark) const {
  // A full buffer of items that vary in size sets records by chance, but gains no blocks.
  const bool counts_blocks = highest.blocks >= first.blocks + shortest;
  return mark.requested > highest.requested && (!counts_blocks || mark.blocks > highest.blocks);
}

void GrowthRun::see(const SiteSample& mark) {
  if (is_new_high(mark)) {
    if (highs == 2 &&
        highest.round - first.round > stale_start_factor * (mark.round - highest.round)) {
      first = highest;
      highs = rising_steps = 1;
      longest_wait = recent_wait = 0;
    }
    if (highs == 0 || mark.step != highest.step) ++rising_steps;
    if (highs++ == 0) first = highest = mark;
    longest_wait = std::max(longest_wait, mark.step - highest.step);
    if (mark.step != highest.step) recent_wait = average_with(mark.step - highest.step);
    highest = mark;
    return;
  }
  const std::uint64_t halfway = first.requested + ((highest.requested - first.requested) / 2);
  if (mark.requested >= highest.requested || mark.requested > halfway) return;
  if (highs >= shortest) {
    ++falls;
    highest_fallen = std::max(highest_fallen, highest.requested);
  }
  highs = rising_steps = mark.requested > 0 ? 1 : 0;
  first = highest = highs > 0 ? mark : SiteSample{};
  longest_wait = recent_wait = 0;
}

void SiteTrend::enter(std::uint64_t new_round, std::uint64_t new_step, std::uint64_t live) {
  if (requested > 0 || run.highs > 0) run.see(mark(live));
  largest_before = std::max(largest_before, std::exchange(largest, 0));
  round = new_round;
  step = new_step;
}

void SiteTrend::forget() {
  SiteTrend kept;
  kept.requested = requested;
  kept.blocks = blocks;
  *this = kept;
}

}  // namespace memgauge
