#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "memgauge/memgauge.hpp"
#include "monitor/monitor.hpp"
#include "support.hpp"
#include "system/gaps.hpp"

namespace memgauge::monitor {
namespace {

using tracking::RecordRing;

constexpr std::uint64_t ring_records = RecordRing::most_pages * RecordRing::page_records;

void allocate_one_byte(Monitor& monitor, std::uint64_t address, std::uint64_t level = 0) {
  monitor.observe(probes::Allocated{
      .device = probes::TorchDevice::cuda(0),
      .totals_kind = level == 0 ? probes::TotalsKind::none : probes::TotalsKind::must_match,
      .address = address,
      .size = 1,
      .totals = {level, 0}});
}

/// As during a checkpoint: the ledger is locked, and hooks are not.
auto hold_ledger(Monitor& monitor) { return monitor.lock_for_fork().events; }

TEST(Ring, HooksGoOnWhileTheLedgerIsBusyAndWaitOnlyWhenItIsFull) {
  constexpr std::uint64_t blocks = ring_records + 5000;
  const testing::TemporaryFolder folder;
  Monitor monitor;
  monitor.recordings().start(folder.path());
  std::atomic<std::uint64_t> done{0};
  auto ledger = hold_ledger(monitor);
  auto job = std::async(std::launch::async, [&] {
    for (; done < blocks; ++done) allocate_one_byte(monitor, done + 1);
  });
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  // One record describes the stack.
  while (done < ring_records - 1 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  EXPECT_EQ(job.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  EXPECT_EQ(done, ring_records - 1);

  ledger.unlock();
  job.get();
  EXPECT_EQ(monitor.read("cuda:0").allocated, blocks);
  monitor.recordings().stop_all({});
  const ProcessReport process = load(folder.path()).processes.at(0);
  EXPECT_EQ(process.devices.at(0).events, blocks);
  EXPECT_EQ(process.lost_events, 0);
}

TEST(Ring, AReadingAndAStagesPeakAreExactWhateverIsWaiting) {
  Monitor monitor;
  std::uint64_t level = 0;
  for (const std::uint64_t count :
       {1U, 255U, 256U, 257U, 2048U, 2049U, 9000U, 30'000U, 9000U, 1U}) {
    // Our thread starts with the first stage that measures the host.
    const StageId stage = monitor.begin_watch(/*with_host=*/count == 30'000);
    for (std::uint64_t i = 0; i < count; ++i) allocate_one_byte(monitor, ++level);
    monitor.observe(probes::Freed{probes::TorchDevice::cuda(0), false, level});
    EXPECT_EQ(monitor.end_stage(stage).at("cuda:0").peak, level);
    allocate_one_byte(monitor, level);
    EXPECT_EQ(monitor.read("cuda:0").allocated, level);
  }
}

TEST(Ring, AStepNeedsTheLedgerOnlyAfterANewPeak) {
  const testing::TemporaryFolder folder;
  Monitor monitor;
  monitor.recordings().start(folder.path());
  allocate_one_byte(monitor, 1, 1);
  for (int step = 0; step < 1000; ++step) monitor.tracker().mark_step();
  const auto start = std::chrono::steady_clock::now();
  ASSERT_TRUE(monitor.inspections().begin(InspectionReason::routine));
  monitor.inspections().finish({});

  monitor.tracker().mark_step();
  // One is also due a second after the last, however slow the machine is.
  const bool is_due = monitor.tracker().is_inspection_due();
  EXPECT_TRUE(!is_due || std::chrono::steady_clock::now() - start >= std::chrono::seconds(1));
  allocate_one_byte(monitor, 2, 2);
  const auto request = monitor.inspections().begin(InspectionReason::routine);
  EXPECT_TRUE(request && request->classify);
  monitor.recordings().stop_all({});
}

TEST(RingDeathTest, AnErrorWhileReadingItIsToldAndLeavesTheLockFree) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_too_many_devices = [] {
    Monitor monitor;
    for (int index = 0; index < 256; ++index) {
      monitor.observe(probes::Allocated{.device = probes::TorchDevice::cuda(index), .size = 1});
    }
    monitor.read("cuda:0");
    std::_Exit(monitor.read("cuda:0").allocated == 1 && system::has_stopped_measuring() ? 0 : 1);
  };
  EXPECT_EXIT(use_too_many_devices(), ::testing::ExitedWithCode(0), "stopped measuring");
}

}  // namespace
}  // namespace memgauge::monitor
