#include "simulate/search.hpp"

#include <algorithm>
#include <cmath>

#include "memgauge/error.hpp"

namespace memgauge::simulate {
namespace {

/// The optimizer's state is there by the second step, and the third shows that it is steady.
constexpr std::uint64_t short_steps = 3;
/// Far from where the arithmetic below would overflow.
constexpr std::int64_t largest_value = 1'000'000'000'000;
/// The second trial lies well above the first, so that the two give a clear slope.
constexpr std::int64_t first_jump = 7;
/// Of the unused memory. Fragmentation takes the rest.
constexpr double usable_share = 0.9;
/// Of the failing value, since a guess that fails is usually close.
constexpr double first_retreat = 0.02;

}  // namespace

Search::Search(std::int64_t low, std::int64_t high, std::optional<std::uint64_t> full_steps)
    : low_(low), failing_(high + 1), full_steps_(full_steps) {
  if (low < 0 || high < low || high > largest_value) {
    throw Error("a search needs a range like 1..512, with the lower number first");
  }
}

std::optional<std::int64_t> Search::largest() const {
  return fitting_.empty() ? std::nullopt : std::optional(fitting_.rbegin()->first);
}

bool Search::is_repeat(std::int64_t value, const HighestPeak& peak) const {
  const auto lowest = fitting_.find(low_);
  return value != low_ && lowest != fitting_.end() &&
         lowest->second.peak.allocated == peak.allocated;
}

/// Where a line through the two highest successes reaches the capacity. A run of successes or of
/// failures shows that the line is off, and moves the guess twice as far each time.
std::int64_t Search::guess(std::int64_t fitting) const {
  const std::int64_t middle = fitting + ((failing_ - fitting) / 2);
  if (fitting_.size() < 2) return std::min(middle, (2 * fitting) + first_jump);
  const auto& [last, last_peak] = *fitting_.rbegin();
  const auto& [before, before_peak] = *std::next(fitting_.rbegin());
  const double slope = (static_cast<double>(last_peak.peak.allocated) -
                        static_cast<double>(before_peak.peak.allocated)) /
                       static_cast<double>(last - before);
  if (slope <= 0) return middle;
  const double unused = static_cast<double>(last_peak.peak.usable_capacity) -
                        static_cast<double>(last_peak.peak.allocated);
  const double reach = static_cast<double>(last) + (usable_share * unused / slope);
  if (run_ > 0 && reach < static_cast<double>(failing_)) {
    return std::max(static_cast<std::int64_t>(reach),
                    std::min(middle, fitting + (1 << std::min(run_ - 1, 30)) / 4));
  }
  if (run_ > 0) return run_ == 2 && fitting_.size() == 2 ? failing_ - 1 : middle;
  const double retreat = std::ldexp(std::max(static_cast<double>(failing_) * first_retreat, 1.0),
                                    std::min(2 * (-run_ - 1), 16));
  return std::max(middle, failing_ - static_cast<std::int64_t>(retreat));
}

std::optional<std::uint64_t> Search::steps_of(Trial trial) const {
  return trial.is_full ? full_steps_ : short_steps;
}

std::optional<Search::Trial> Search::next() const {
  const bool all_are_full = !trusts_short_trials_ || (full_steps_ && *full_steps_ <= short_steps);
  if (fitting_.empty() && !trusts_short_trials_ && failing_ > low_) {
    // The edge is usually just below the one that short trials found.
    const std::int64_t retreat = std::int64_t{1} << std::min(3 * (-run_ - 1), 40);
    return Trial{std::max(low_, failing_ - retreat), true};
  }
  if (fitting_.empty()) {
    return failing_ > low_ ? std::optional(Trial{low_, all_are_full}) : std::nullopt;
  }
  const auto& [fitting, success] = *fitting_.rbegin();
  if (failing_ == fitting + 1)
    return success.is_full ? std::nullopt : std::optional(Trial{fitting, true});
  if (!trusts_short_trials_) return Trial{fitting + ((failing_ - fitting) / 2), true};
  return Trial{std::clamp(guess(fitting), fitting + 1, failing_ - 1), all_are_full};
}

void Search::record(Trial trial, std::optional<HighestPeak> peak) {
  if (peak) {
    fitting_[trial.value] = {*peak, trial.is_full};
    run_ = std::max(run_, 0) + 1;
    return;
  }
  failing_ = trial.value;
  run_ = std::min(run_, 0) - 1;
  if (!fitting_.contains(trial.value)) return;
  trusts_short_trials_ = false;
  run_ = -1;
  std::erase_if(fitting_, [](const auto& each) { return !each.second.is_full; });
}

}  // namespace memgauge::simulate
