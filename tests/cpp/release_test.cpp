#include <gtest/gtest.h>

#include "ledger/ledger.hpp"
#include "ledger/releasable.hpp"
#include "model/size.hpp"
#include "monitor/release_policy.hpp"

namespace memgauge::monitor {
namespace {

bool releases(ReleasePolicy& policy, std::uint64_t free, std::uint64_t releasable) {
  return policy.decide(free, 80 * gib, [=] { return releasable; }).release;
}

TEST(ReleasePolicy, NeedsPressureAndSomethingToGain) {
  ReleasePolicy policy;
  EXPECT_FALSE(releases(policy, 9 * gib, 60 * gib));
  EXPECT_FALSE(releases(policy, gib, gib));
  EXPECT_TRUE(releases(policy, gib, 2 * gib));
}

TEST(ReleasePolicy, BacksOffFromACacheThatRefillsAtOnce) {
  ReleasePolicy policy;
  int count = 0;
  for (int step = 0; step < 1000; ++step) count += releases(policy, gib, 10 * gib) ? 1 : 0;
  EXPECT_EQ(count, 8);
  EXPECT_TRUE(releases(policy, gib, 30 * gib));  // A spike is not the cache it backed off from.
}

TEST(ReleasePolicy, AnswersEverySpikeThatComesLater) {
  ReleasePolicy policy;
  for (int step = 0; step < 100; ++step) {
    const bool spike = step % 5 == 0;
    EXPECT_EQ(releases(policy, spike ? gib : 40 * gib, 10 * gib), spike) << step;
  }
}

TEST(Releasable, CountsOnlyWholeSegmentsAndPages) {
  Catalog catalog;
  const DeviceId gpu = catalog.intern_device("cuda:0");
  const SiteId in_pool = catalog.intern(Site{.device = gpu, .pool_low = 1});
  Ledger ledger;
  ledger.apply(0, event::SegmentAdd{gpu, {}, 0, 100 * mib});
  ledger.apply(0, event::SegmentAdd{gpu, {}, gib, 30 * mib});
  ledger.apply(0, event::SegmentAdd{gpu, in_pool, 2 * gib, 50 * mib});
  ledger.apply(0, event::SegmentAdd{gpu, {}, 3 * gib, 100 * mib, true});
  ledger.apply(0, event::Allocate{BlockId{0}, gpu, {}, 99 * mib, 512, 512});
  ledger.apply(0, event::Allocate{BlockId{1}, gpu, {}, (3 * gib) + (19 * mib), 2 * mib, 2 * mib});
  EXPECT_EQ(releasable_bytes(catalog, ledger.state(), gpu), (30 + 60) * mib);
}

}  // namespace
}  // namespace memgauge::monitor
