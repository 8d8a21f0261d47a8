#include "values/host_weights.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace memgauge::values {
namespace {

TEST(HostWeights, AbsentRangesAgreeWithAFlagForEachByte) {
  constexpr std::uint64_t start = 1000;
  constexpr std::uint64_t size = 64;
  HostWeights weights;
  ASSERT_TRUE(weights.add({start, size}, false));
  std::vector<bool> absent(size);
  std::uint64_t peak = 0;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  const auto pick = [&random] {
    const std::uint64_t from = random() % size;
    return Range{from, 1 + (random() % std::min<std::uint64_t>(size - from, 9))};
  };
  for (int round = 0; round < 2000; ++round) {
    const Range changed = pick();
    const bool is_absent = random() % 3 == 0;
    weights.set_absent({start + changed.address, changed.size}, is_absent);
    for (std::uint64_t i = changed.address; i < changed.end(); ++i) absent[i] = is_absent;
    peak = std::max(peak, static_cast<std::uint64_t>(std::ranges::count(absent, true)));
    ASSERT_EQ(weights.peak_unfilled(), peak);

    const Range asked = pick();
    bool expected = false;
    for (std::uint64_t i = asked.address; i < asked.end(); ++i) expected = expected || absent[i];
    ASSERT_EQ(weights.has_absent({start + asked.address, asked.size}), expected);
  }
}

TEST(HostWeights, FreedMemoryIsForgottenAndAFilesHolesCostNothing) {
  HostWeights weights;
  weights.add({100, 100}, true);
  weights.set_absent({100, 500}, true);
  EXPECT_FALSE(weights.add({150, 10}, false));  // A tensor inside the file.
  EXPECT_FALSE(weights.has_absent({200, 10}));
  EXPECT_EQ(weights.peak_unfilled(), 0);
  weights.remove(100);
  EXPECT_FALSE(weights.has_absent({100, 100}));
  EXPECT_EQ(weights.storage_at(150), 0);
}

TEST(HostWeights, ASmallModelIsReallyComputed) {
  HostWeights weights;
  EXPECT_FALSE(weights.should_skip(HostWeights::most_computed));
  EXPECT_TRUE(weights.should_skip(HostWeights::least_skipped));
  EXPECT_FALSE(weights.should_skip(HostWeights::least_skipped - 1));
}

}  // namespace
}  // namespace memgauge::values
