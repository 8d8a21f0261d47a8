#include "ledger/ledger.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "random_run.hpp"

namespace memgauge {
namespace {

/// The slow, obvious way: update every open stage and copy every site at every event.
class PlainCount {
 public:
  explicit PlainCount(DeviceId device) : device_(device) {}

  void apply(const Event& next) {
    if (const auto* made = std::get_if<event::Allocate>(&next);
        made != nullptr && made->device == device_) {
      blocks_[made->block] = *made;
      in_peak_.erase(made->block);
    }
    if (const auto* moved = std::get_if<event::Reassign>(&next);
        moved != nullptr && blocks_.contains(moved->block)) {
      event::Allocate& block = blocks_[moved->block];
      if (in_peak_.contains(moved->block)) {
        sites_at_peak[block.site] -= block.size;
        if (sites_at_peak[block.site] == 0) sites_at_peak.erase(block.site);
        sites_at_peak[moved->site] += block.size;
      }
      block.site = moved->site;
    }
    if (const auto* freed = std::get_if<event::Free>(&next)) blocks_.erase(freed->block);
    if (const auto* begun = std::get_if<event::StageBegin>(&next)) stage_peaks[begun->stage] = 0;
    if (const auto* ended = std::get_if<event::StageEnd>(&next)) stage_peaks.erase(ended->stage);
    std::map<SiteId, std::uint64_t> sites;
    now = 0;
    for (const auto& [id, block] : blocks_) {
      now += block.size;
      sites[block.site] += block.size;
    }
    for (auto& [stage, highest] : stage_peaks) highest = std::max(highest, now);
    if (now > peak) {
      sites_at_peak = std::move(sites);
      in_peak_ = blocks_;
    }
    peak = std::max(peak, now);
  }

  std::uint64_t now = 0;
  std::uint64_t peak = 0;
  std::map<StageId, std::uint64_t> stage_peaks;
  std::map<SiteId, std::uint64_t> sites_at_peak;

 private:
  DeviceId device_;
  std::map<BlockId, event::Allocate> blocks_, in_peak_;
};

std::map<SiteId, std::uint64_t> sites_at_peak(const LedgerState& state, DeviceId device) {
  std::map<SiteId, std::uint64_t> sites;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const std::uint64_t bytes = bytes_at_peak(state, state.sites[i]);
    if (state.sites[i].device == device && bytes > 0) sites[static_cast<SiteId>(i)] = bytes;
  }
  return sites;
}

TEST(Ledger, AgreesWithAPlainCountAtEveryEvent) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    Catalog catalog;
    testing::RandomRun run(catalog, seed);
    const DeviceId gpu = catalog.intern_device("cuda:1");
    Ledger ledger;
    PlainCount expected(gpu);
    for (Time time = 0; time < 1500; ++time) {
      const Event next = run.next();
      ledger.apply(time, next);
      expected.apply(next);
      ASSERT_EQ(ledger.device(gpu).now.allocated, expected.now);
      ASSERT_EQ(ledger.device(gpu).peak.allocated, expected.peak);
      ASSERT_EQ(sites_at_peak(ledger.state(), gpu), expected.sites_at_peak);
      for (const auto& [stage, peak] : expected.stage_peaks) {
        ASSERT_EQ(ledger.spans(stage)[gpu].peak.allocated, peak);
      }
    }
  }
}

TEST(Ledger, UnmapsAcrossMappedRanges) {
  constexpr DeviceId gpu{3};
  Ledger ledger;
  ledger.apply(0, event::SegmentAdd{gpu, {}, 100, 40, true});
  ledger.apply(0, event::SegmentAdd{gpu, {}, 140, 60, true});
  ledger.apply(0, event::SegmentRemove{gpu, 120, 40});
  const DeviceState& device = ledger.device(gpu);
  EXPECT_EQ(device.now.reserved, 60);
  EXPECT_EQ(device.peak.reserved, 100);
  ASSERT_EQ(device.segments.size(), 2);
  EXPECT_EQ(device.segments.at(100).size, 20);
  EXPECT_EQ(device.segments.at(160).size, 40);
}

TEST(Ledger, RestartForgetsPeaksButNotAnOpenStage) {
  Ledger ledger;
  ledger.apply(0, event::StageBegin{StageId{1}, {}});
  ledger.apply(0, event::Allocate{BlockId{0}, DeviceId::cpu, {}, 0, 10, 10});
  ledger.apply(0, event::Allocate{BlockId{1}, DeviceId::cpu, {}, 0, 90, 90});
  ledger.apply(0, event::Free{BlockId{1}});
  ledger.restart(5);
  EXPECT_EQ(ledger.device(DeviceId::cpu).peak.allocated, 10);
  EXPECT_EQ(sites_at_peak(ledger.state(), DeviceId::cpu).at(SiteId::none), 10);
  EXPECT_EQ(ledger.spans(StageId{1}).at(DeviceId::cpu).peak.allocated, 100);
}

}  // namespace
}  // namespace memgauge
