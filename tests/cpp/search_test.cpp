#include "simulate/search.hpp"

#include <gtest/gtest.h>

#include <random>

#include "simulate/replay_plan.hpp"

namespace memgauge::simulate {
namespace {

TEST(Search, EndsOnAConfirmedEdgeInFewTrials) {
  std::mt19937_64 random(0);
  int all_trials = 0;
  constexpr int searches = 2000;
  for (int i = 0; i < searches; ++i) {
    const std::uint64_t base = random() % 9000;
    const std::uint64_t slope = 1 + (random() % 200);
    const std::uint64_t curve = random() % 3 == 0 ? 1 : 0;
    const std::uint64_t late = i % 10 == 0 ? random() % 3000 : 0;
    const std::uint64_t wasted = random() % 1500;
    const auto run = [&](Search::Trial trial) -> std::optional<HighestPeak> {
      const auto n = static_cast<std::uint64_t>(trial.value);
      const std::uint64_t need = base + (slope * n) + (curve * n * n) + (trial.is_full ? late : 0);
      if (need + wasted > 10'000) return std::nullopt;
      return HighestPeak{need, need + wasted, 10'000};
    };
    Search search(1, 512);
    int trials = 0;
    while (const auto trial = search.next()) {
      ASSERT_LT(++trials, 30) << i;
      search.record(*trial, run(*trial));
    }
    const std::int64_t largest = search.largest().value_or(0);
    ASSERT_TRUE(largest == 0 || run({largest, true})) << i;
    ASSERT_TRUE(largest == 512 || !run({largest + 1, true})) << i;
    all_trials += trials;
  }
  // Plain bisection takes nine, and one more to confirm.
  EXPECT_LT(all_trials, 10 * searches);
}

TEST(Search, NoTrialIsLongerThanAFullOne) {
  const auto first_of = [](const Search& search) {
    const Search::Trial trial = search.next().value_or(Search::Trial{});
    return std::pair(trial.is_full, search.steps_of(trial).value_or(0));
  };
  EXPECT_EQ(first_of(Search(1, 9)), std::pair(false, 3UL));
  EXPECT_EQ(first_of(Search(1, 9, 50)), std::pair(false, 3UL));
  EXPECT_EQ(first_of(Search(1, 9, 2)), std::pair(true, 2UL));
}

TEST(CureSearch, StopsAtTheFirstCureAndTrustsNoneOfAnUnfaithfulReplay) {
  ReplayPlan plan;
  plan.settings = {"recorded", "useless", "good", "also good"};
  for (const bool is_faithful : {true, false}) {
    std::string tried;
    const ReplayResult replayed = find_cure(plan, [&](const std::string& settings, double) {
      tried += settings + ";";
      return ReplayOutcome{is_faithful, !is_faithful || settings.ends_with("good")};
    });
    EXPECT_EQ(replayed.is_faithful, is_faithful);
    EXPECT_EQ(replayed.setting.value_or("none"), is_faithful ? "good" : "none");
    EXPECT_EQ(tried, is_faithful ? "recorded;useless;good;" : "recorded;");
  }
}

}  // namespace
}  // namespace memgauge::simulate
