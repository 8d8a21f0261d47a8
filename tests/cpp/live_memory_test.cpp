#include "analysis/live_memory.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <sstream>

#include "analysis/tensor_rows.hpp"
#include "formats/recording/framing.hpp"
#include "formats/recording/recording_buffer.hpp"
#include "formats/recording/recording_reader.hpp"
#include "model/size.hpp"
#include "tracking/peak_watch.hpp"

namespace memgauge::analysis {
namespace {

using CountsBySize = std::map<std::uint64_t, std::uint64_t>;

CountsBySize counts_now(const LedgerState& state, DeviceId device) {
  CountsBySize counts;
  for (const Block& block : state.blocks) {
    if (block.state == BlockState::live && block.device == device) ++counts[block.requested];
  }
  return counts;
}

CountsBySize counts_in(const LiveMemory& live) {
  CountsBySize counts;
  for (const LiveGroup& group : live.groups) {
    if (group.count > 0) counts[group.requested] += group.count;
  }
  return counts;
}

TEST(LiveMemory, HasTheBlocksOfThePeakAndOfTheLastFailure) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    History run;
    std::mt19937 random(seed);
    const DeviceId gpu = run.catalog.intern_device("cuda:0");
    const SiteId site = run.catalog.intern(Site{.device = gpu});
    std::vector<bool> is_live(200);
    CountsBySize at_peak;
    CountsBySize at_failure;
    for (Time time = 0; time < 5000; ++time) {
      const std::size_t block = random() % is_live.size();
      const std::uint64_t size = 512 * (1 + (random() % 20));
      const std::uint64_t peak = run.ledger.device(gpu).peak.allocated;
      if (random() % 100 == 0) {
        run.ledger.apply(time, event::OutOfMemory{gpu, site, size, 0, {}});
        at_failure = counts_now(run.ledger.state(), gpu);
      } else if (is_live[block]) {
        run.ledger.apply(time, event::Free{static_cast<BlockId>(block)});
        is_live[block] = false;
      } else {
        run.ledger.apply(time,
                         event::Allocate{static_cast<BlockId>(block), gpu, site, 0, size, size});
        is_live[block] = true;
      }
      if (run.ledger.device(gpu).peak.allocated > peak)
        at_peak = counts_now(run.ledger.state(), gpu);
    }
    const ProcessView view(run);
    EXPECT_EQ(counts_in(live_at_peak(view, gpu)), at_peak);
    EXPECT_EQ(counts_in(live_at_failure(view, gpu).value_or(LiveMemory{})), at_failure);
  }
}

TEST(LiveMemory, OfVeryManyBlocksItKeepsTheLargestAndTheSum) {
  History run;
  const DeviceId gpu = run.catalog.intern_device("cuda:0");
  const SiteId site = run.catalog.intern(Site{.device = gpu});
  constexpr std::uint32_t count = 30'000;
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint64_t size = i == 7 ? gib : 512;
    run.ledger.apply(0, event::Allocate{BlockId{i}, gpu, site, 0, size, size});
  }
  for (std::uint32_t i = 0; i < count; ++i) run.ledger.apply(0, event::Free{BlockId{i}});
  EXPECT_LT(run.ledger.device(gpu).freed_since_peak.size(), count / 3);
  const LiveMemory live = live_at_peak(ProcessView(run), gpu);
  EXPECT_EQ(counts_in(live).at(gib), 1);
  std::uint64_t bytes = 0;
  for (const LiveGroup& group : live.groups) bytes += group.bytes;
  EXPECT_EQ(bytes, run.ledger.device(gpu).peak.allocated);
}

TEST(LiveMemory, ACheckpointAloneHasDescriptionsReadsAndTheInventory) {
  History run;
  Catalog& names = run.catalog;
  const DeviceId gpu = names.intern_device("cuda:0");
  const SiteId site = names.intern(Site{.device = gpu});
  for (std::uint32_t i = 0; i < 2; ++i) {
    const std::uint64_t size = std::uint64_t{4096} << i;
    run.ledger.apply(0, event::Allocate{BlockId{i}, gpu, site, 0, size, size});
    run.ledger.apply(0,
                     event::Described{BlockId{i}, names.intern("mm"),
                                      names.intern(TensorType{"float32", {i + 1, 1024}}.text())});
  }
  event::Inventory inventory;
  inventory.groups.push_back(
      {.site = site, .requested = 8192, .holder = names.intern("output"), .count = 1});
  run.ledger.apply(0, inventory);
  run.ledger.apply(0, event::Read{BlockId{0}});
  for (std::uint32_t i = 0; i < 2; ++i) run.ledger.apply(0, event::Free{BlockId{i}});

  std::string bytes = formats::file_header();
  for (const formats::Payload& payload : formats::RecordingBuffer(names, run.ledger, {}).take())
    formats::append_frame(bytes, payload);
  std::istringstream in(bytes);
  const History read = formats::read_recording(in, "test", {});
  ProcessView view(read);
  const std::vector<TensorRow> rows =
      tensor_rows(view, live_at_peak(view, gpu).groups, Phase::none);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(describe_tensors(rows[0]), "8 KiB: float32[2, 1024] from mm");
  EXPECT_EQ(rows[0].holder, "output");
  EXPECT_EQ(rows[0].read_again, false);
  EXPECT_EQ(rows[1].holder, std::nullopt);
  EXPECT_EQ(rows[1].read_again, true);
}

TEST(PeakWatch, AsksOnceForEachPeakJustBeforeItsBackwardPass) {
  using tracking::StackNumber;
  tracking::PeakWatch watch;
  std::uint64_t peak = 0;
  std::vector<std::pair<int, int>> asked;
  for (int round = 0; round < 20; ++round) {
    const std::uint64_t batch = round < 10 ? 100 : 150;
    for (int place = 1; place <= 4; ++place) {
      const std::uint64_t level = batch * static_cast<std::uint64_t>(place);
      const std::uint64_t rise = saturating_sub(level, peak);
      peak += rise;
      if (watch.see(static_cast<StackNumber>(place), place == 4 ? Phase::backward : Phase::forward,
                    level, rise))
        asked.emplace_back(round, place);
    }
    watch.end_round();
  }
  EXPECT_EQ(asked, (std::vector<std::pair<int, int>>{{2, 3}, {11, 3}}));
}

}  // namespace
}  // namespace memgauge::analysis
