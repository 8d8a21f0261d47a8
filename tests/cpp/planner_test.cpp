#include "simulate/planner.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

namespace memgauge::simulate {
namespace {

using Offers = std::map<Remedy, std::vector<int>>;
using Need = std::function<std::optional<std::uint64_t>(const Planner::Trial&)>;

/// With no categories, every change that acts on a category is worth a trial.
PeakContents peak_of(std::uint64_t bytes) { return {bytes, bytes}; }

struct Searched {
  Planner planner;
  std::vector<Planner::Trial> trials{};
};

Searched search_with(const Offers& offers, std::uint64_t capacity, const Need& need,
                     std::size_t lanes = 1) {
  const std::uint64_t unchanged = need({}).value_or(0);
  Searched done{Planner({peak_of(unchanged), capacity, unchanged <= capacity}, offers)};
  for (auto next = done.planner.next(lanes); !next.empty(); next = done.planner.next(lanes)) {
    for (const Planner::Trial& trial : next) {
      EXPECT_EQ(std::ranges::count(done.trials, trial), 0);
      done.trials.push_back(trial);
      const auto bytes = need(trial);
      const bool passes = bytes && (trial.run == Planner::Run::unlimited || *bytes <= capacity);
      done.planner.record(trial, passes ? std::optional(peak_of(*bytes)) : std::nullopt);
    }
    if (done.trials.size() > 200) break;
  }
  return done;
}

/// Each change takes a share off what the others have left, and more of it at a higher amount.
Need with_savings(std::map<Remedy, std::uint64_t> percent) {
  return [percent = std::move(percent)](const Planner::Trial& trial) {
    std::uint64_t bytes = 100'000;
    for (const auto& [remedy, amount] : trial.changes) {
      const std::uint64_t part = bytes * percent.at(remedy) / 100;
      bytes -= amount == 1 ? part : part - (part / static_cast<std::uint64_t>(amount));
    }
    return std::optional(bytes);
  };
}

/// From the most costly change down, by amount.
std::vector<int> costs_of(const ChangeSet& changes) {
  std::vector<int> costs;
  for (const Remedy each :
       {Remedy::shard, Remedy::autocast, Remedy::micro_batch, Remedy::activation_checkpointing})
    costs.push_back(changes.contains(each) ? changes.at(each) : 0);
  return costs;
}

std::vector<ChangeSet> all_sets(const Offers& offers) {
  std::vector<ChangeSet> sets{{}};
  for (const auto& [remedy, amounts] : offers) {
    for (const ChangeSet& without : std::vector(sets)) {
      for (const int amount : amounts) sets.emplace_back(without)[remedy] = amount;
    }
  }
  return sets;
}

TEST(Planner, FindsTheCheapestSetThatFitsAndConfirmsIt) {
  const Offers offers{{Remedy::free_early, {1}},
                      {Remedy::activation_checkpointing, {1}},
                      {Remedy::micro_batch, {2, 4}},
                      {Remedy::autocast, {1}},
                      {Remedy::shard, {2, 3, 4, 8}}};
  std::mt19937_64 random(0);
  std::size_t plans = 0;
  for (int i = 0; i < 200; ++i) {
    std::map<Remedy, std::uint64_t> percent;
    for (const auto& offer : offers) percent[offer.first] = 4 + (random() % 50);
    const Need need = with_savings(percent);
    const std::uint64_t capacity = 10'000 + (random() % 89'000);
    std::optional<std::vector<int>> cheapest;
    for (const ChangeSet& each : all_sets(offers)) {
      if (need({each}) <= capacity && (!cheapest || costs_of(each) < *cheapest))
        cheapest = costs_of(each);
    }
    const Searched done = search_with(offers, capacity, need, 1 + (random() % 4));
    const std::optional<ChangeSet> plan = done.planner.plan();
    ASSERT_EQ(plan ? std::optional(costs_of(*plan)) : std::nullopt, cheapest) << i;
    const bool shards_may_fit = 100'000 / 8 <= capacity;
    EXPECT_EQ(done.planner.singles().size(), offers.size() - (shards_may_fit ? 0 : 1));
    EXPECT_LE(done.trials.size(), 40U);
    if (!plan) continue;
    ++plans;
    EXPECT_TRUE(done.planner.result_of(*plan)->is_confirmed);
  }
  EXPECT_GT(plans, 100U);
  EXPECT_LT(plans, 200U);
}

const Offers three_offers{
    {Remedy::free_early, {1}}, {Remedy::activation_checkpointing, {1}}, {Remedy::autocast, {1}}};
const Need three_savings = with_savings(
    {{Remedy::free_early, 10}, {Remedy::activation_checkpointing, 50}, {Remedy::autocast, 40}});

TEST(Planner, ACrashCostsOnlyItsOwnChange) {
  const Searched done = search_with(three_offers, 55'000, [](const Planner::Trial& trial) {
    return trial.changes.contains(Remedy::activation_checkpointing) ? std::nullopt
                                                                    : three_savings(trial);
  });
  EXPECT_EQ(done.planner.plan(), (ChangeSet{{Remedy::free_early, 1}, {Remedy::autocast, 1}}));
}

TEST(Planner, APlanThatFailsItsFullRunIsReplaced) {
  const Searched done = search_with(three_offers, 55'000, [](const Planner::Trial& trial) {
    return three_savings(trial).value_or(0) + (trial.run == Planner::Run::full ? 8'000 : 0);
  });
  EXPECT_EQ(done.planner.plan(),
            (ChangeSet{{Remedy::free_early, 1}, {Remedy::activation_checkpointing, 1}}));
}

TEST(Planner, APlanAtTheEdgeHasASaferOneBesideIt) {
  const Searched done = search_with(three_offers, 90'000, three_savings);
  EXPECT_EQ(done.planner.plan(), (ChangeSet{{Remedy::free_early, 1}}));
  EXPECT_EQ(done.planner.plan_with_room(), (ChangeSet{{Remedy::activation_checkpointing, 1}}));
}

TEST(Planner, WithoutAPlanAllChangesAreTriedTogether) {
  const Searched done = search_with(three_offers, 1'000, three_savings);
  EXPECT_EQ(done.planner.plan(), std::nullopt);
  EXPECT_EQ(done.planner.smallest().value_or(ChangeSet{}).size(), 3U);
}

TEST(Planner, AJobThatFitsGetsEachChangeAloneAndNoPlan) {
  const Searched done = search_with(three_offers, 200'000, three_savings);
  EXPECT_EQ(done.trials.size(), 3U);
  EXPECT_EQ(done.planner.plan(), std::nullopt);
}

TEST(Planner, AChangeIsTriedOnceOthersHaveMovedThePeakToIt) {
  Planner planner({peak_of(100), 50},
                  {{Remedy::fused_optimizer, {1}}, {Remedy::activation_checkpointing, {1}}});
  const ChangeSet alone{{Remedy::activation_checkpointing, 1}};
  ASSERT_EQ(planner.next(1), (std::vector<Planner::Trial>{{alone}}));
  planner.record({alone}, PeakContents{60, 60, std::nullopt, true});
  ASSERT_EQ(planner.next(1).size(), 1U);
  EXPECT_TRUE(planner.next(1).front().changes.contains(Remedy::fused_optimizer));
}

}  // namespace
}  // namespace memgauge::simulate
