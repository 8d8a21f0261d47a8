#pragma once

#include <cstdint>

namespace memgauge {

/// What a site had live when a round ended.
struct SiteSample {
  std::uint64_t round = 0;
  std::uint64_t step = 0;
  std::uint64_t requested = 0;
  std::uint64_t size = 0;
  std::uint64_t blocks = 0;

  bool operator==(const SiteSample&) const = default;
};

/// A run of new highs in what a site keeps from one round to the next. It ends when half of the
/// gain is given back.
struct GrowthRun {
  /// Fewer new highs than this are chance.
  static constexpr std::uint64_t shortest = 4;
  /// `recent_wait` for one step.
  static constexpr std::uint64_t wait_unit = 16;

  SiteSample first;
  SiteSample highest;
  /// Zero while nothing is kept. `first` counts as one.
  std::uint64_t highs = 0;
  /// How many steps have seen one.
  std::uint64_t rising_steps = 0;
  /// The most steps between two new highs.
  std::uint64_t longest_wait = 0;
  /// A moving average of the latest such waits.
  std::uint64_t recent_wait = 0;
  /// Earlier runs, of at least `shortest`, and the most that one of them reached.
  std::uint64_t falls = 0;
  std::uint64_t highest_fallen = 0;

  /// `recent_wait` after one more wait.
  [[nodiscard]] std::uint64_t average_with(std::uint64_t steps) const;
  [[nodiscard]] bool is_new_high(const SiteSample& mark) const;
  void see(const SiteSample& mark);

  bool operator==(const GrowthRun&) const = default;
};

/// How a site's memory develops. It is brought up to date only when the site changes, so that a
/// round costs the same however many sites there are.
struct SiteTrend {
  std::uint64_t requested = 0;
  std::uint64_t blocks = 0;
  /// When the site last changed.
  std::uint64_t round = 0;
  std::uint64_t step = 0;
  /// The largest request in that round, and in those before it.
  std::uint64_t largest = 0;
  std::uint64_t largest_before = 0;
  /// Requested bytes that the cycle collector has freed.
  std::uint64_t collected = 0;
  GrowthRun run;

  /// `live` is the site's allocated bytes.
  [[nodiscard]] SiteSample mark(std::uint64_t live) const {
    return {round, step, requested, live, blocks};
  }

  /// Call before the site's first change in a round.
  void enter(std::uint64_t new_round, std::uint64_t new_step, std::uint64_t live);

  /// Keeps only what is live.
  void forget();

  bool operator==(const SiteTrend&) const = default;
};

}  // namespace memgauge
