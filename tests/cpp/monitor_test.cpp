#include "monitor/monitor.hpp"

#include <gtest/gtest.h>

#include <future>
#include <thread>

#include <algorithm>
#include "formats/recording/run_folder.hpp"
#include "memgauge/memgauge.hpp"
#include "model/size.hpp"
#include "monitor/process.hpp"
#include "sensors/process_memory.hpp"
#include "support.hpp"

namespace memgauge::monitor {
namespace {

constexpr probes::TorchDevice gpu{probes::TorchDevice::cuda_type, 0};

probes::Allocated allocation(std::uint64_t address, std::uint64_t size,
                             std::optional<Level> totals = {}) {
  return {.device = gpu,
          .totals_kind = totals ? probes::TotalsKind::must_match : probes::TotalsKind::none,
          .address = address,
          .size = size,
          .requested = size,
          .totals = totals.value_or(Level{})};
}

TEST(Monitor, WhereTheAllocatorDisagreesItsTotalsWin) {
  Monitor monitor;
  monitor.observe(allocation(512, 100, Level{100, 0}));
  EXPECT_FALSE(monitor.metadata("cuda:0", "source"));
  monitor.observe(allocation(1024, 100, Level{700, 900}));
  EXPECT_EQ(monitor.metadata("cuda:0", "source"), "counters");
  EXPECT_EQ(monitor.read("cuda:0").allocated, 700);
  EXPECT_EQ(monitor.read("cuda:0").reserved, 900);
}

TEST(Monitor, CountersThatRacedWithAnAllocationAreNoFault) {
  Monitor monitor;
  const std::uint64_t mark = monitor.tracker().change_mark();
  monitor.observe(allocation(512, 100));
  EXPECT_FALSE(monitor.take_counters("cuda:0", {}, mark));
  EXPECT_TRUE(monitor.take_counters("cuda:0", {}, monitor.tracker().change_mark()));
}

TEST(Monitor, RecordsWhenABlockBecomesReusable) {
  const testing::TemporaryFolder folder;
  Monitor monitor;
  monitor.recordings().start(folder.path());
  monitor.observe(allocation(512, 100));
  monitor.observe(probes::UsedOnStream{gpu, 512, 7});
  monitor.observe(probes::Freed{gpu, true, 512});
  monitor.observe(allocation(1024, 5));
  monitor.observe(probes::BecameReusable{gpu, 512});
  monitor.recordings().stop_all({});

  std::vector<BlockState> states;
  formats::read_recording(formats::list_run(folder.path()).recordings.at(0),
                          {[&](const History& history, const Event& next) {
                            if (next.index() > Event(event::StreamUse{}).index()) return;
                            states.push_back(history.ledger.state().blocks.at(0).state);
                          }});
  using enum BlockState;
  EXPECT_EQ(states, (std::vector{live, live, pending, pending, unused}));
}

TEST(Monitor, ThreadsLoseNothing) {
  const testing::TemporaryFolder folder;
  Monitor monitor;
  monitor.recordings().start(folder.path());
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&monitor, thread] {
      const StageId stage = monitor.begin_stage("work");
      for (std::uint64_t i = 0; i < 20'000; ++i) {
        monitor.observe(allocation((thread << 32U) + (i * 512), 3));
        if (i % 2 == 1) monitor.observe(probes::Freed{gpu, false, (thread << 32U) + (i * 512)});
      }
      monitor.end_stage(stage);
    });
  }
  threads.clear();
  monitor.recordings().stop_all({});
  const ProcessReport process = load(folder.path()).processes.at(0);
  EXPECT_EQ(process.lost_events, 0);
  EXPECT_EQ(process.devices.at(0).events, 120'000);
  EXPECT_EQ(process.devices.at(0).allocated, 120'000);
  EXPECT_EQ(process.stages.at(0).calls, 4);
}

TEST(Monitor, TheHighWaterMarkCountsOnlyWhereItMoved) {
  const testing::TemporaryFolder proc;
  const auto kernel_says = [&proc](int rss_mib, int mark_mib) {
    proc.write("next", "VmHWM:\t" + std::to_string(mark_mib * 1024) + " kB\nVmRSS:\t" +
                           std::to_string(rss_mib * 1024) + " kB\n");
    std::filesystem::rename(proc.path() / "next", proc.path() / "self/status");
  };
  proc.write("self/status", "");
  Monitor monitor(proc.path());
  const auto peak_while = [&](int rss_mib, int mark_mib) {
    const StageId stage = monitor.begin_stage("stage");
    kernel_says(rss_mib, mark_mib);
    return monitor.end_stage(stage).at("host").peak / mib;
  };
  kernel_says(10, 500);
  EXPECT_EQ(peak_while(20, 500), 20);   // An old record.
  EXPECT_EQ(peak_while(20, 600), 600);  // A new one.
  EXPECT_EQ(peak_while(20, 599), 20);   // It wobbles.
  EXPECT_EQ(peak_while(20, 80), 80);    // Somebody reset it.
}

TEST(Monitor, UnderGvisorAnonymousMemoryComesFromTheMaps) {
  const auto record_with = [](const std::string& maps) {
    const testing::TemporaryFolder folder;
    folder.write("self/status", "VmRSS:\t9000 kB\n");
    folder.write("self/smaps", maps);
    Monitor monitor(folder.path());
    monitor.recordings().start(folder.path());
    while (!monitor.metadata("", "notice.bare_kernel")) std::this_thread::yield();
    folder.write("next", "VmRSS:\t10000 kB\n");
    std::filesystem::rename(folder.path() / "next", folder.path() / "self/status");
    monitor.recordings().stop_all({});
    const History history =
        formats::read_recording(formats::list_run(folder.path()).recordings.at(0));
    return std::pair(own_host_bytes(history.ledger.state()),
                     monitor.metadata("", "unknown.host_leak").has_value());
  };
  EXPECT_EQ(record_with("Rss: 3000 kB\nAnonymous: 0 kB\nRss: 6000 kB\nAnonymous: 6000 kB\n"),
            std::pair(7000 * kib, false));
  EXPECT_EQ(record_with(""), std::pair(std::uint64_t{0}, true));
}

TEST(Monitor, PythonIsAskedForASafePointWithoutOurLock) {
  const testing::TemporaryFolder folder;
  static Monitor* asker = nullptr;
  static std::future<std::uint64_t> other_thread;
  static bool was_unlocked = false;
  Monitor monitor;
  asker = &monitor;
  monitor.recordings().start(folder.path());
  set_safe_point_request([] {
    other_thread = std::async(std::launch::async, [] { return asker->steps(); });
    was_unlocked = other_thread.wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  });
  monitor.observe(probes::RanOut{gpu, 100, 0, 0});
  set_safe_point_request(nullptr);
  other_thread = {};
  monitor.recordings().stop_all({});
  EXPECT_TRUE(was_unlocked);
}

TEST(Monitor, EndlessStageNamesAreBounded) {
  const testing::TemporaryFolder folder;
  Monitor monitor;
  monitor.recordings().start(folder.path());
  for (int i = 0; i < 5000; ++i) monitor.end_stage(monitor.begin_stage(std::to_string(i)));
  monitor.recordings().stop_all({});
  const Report report = load(folder.path());
  EXPECT_EQ(report.processes.at(0).stages.back().name, "(other)");
  EXPECT_EQ(report.processes.at(0).stages.back().calls, 5000 - tracking::StageTracker::max_names);
  EXPECT_EQ(report.notices.size(), 1);
}

TEST(PublicApi, RecordsNestedStagesAndSteps) {
  // So brief a spike is sure to be seen only if it passes the record of earlier tests.
  const std::uint64_t record =
      sensors::read_resident_memory("/proc/self").value_or(sensors::ResidentMemory{}).highest;
  const testing::TemporaryFolder folder;
  {
    const Recording recording(folder.path());
    const Stage outer("train");
    Stage inner("load");
    EXPECT_GT(std::string(record + (64 * mib), 'x').size(), 0);
    inner.end();
    EXPECT_GT(inner["host"].peak, inner["host"].begin + record + (60 * mib));
    step();
  }
  const Report report = load(folder.path());
  EXPECT_EQ(report.outcome, Outcome::finished);
  EXPECT_EQ(report.processes.at(0).steps, 1);
  EXPECT_EQ(report.processes.at(0).stages.at(1).name, "train/load");
  EXPECT_THROW(Recording{folder.path()}, Error);
}

TEST(PublicApi, AMistypedDeviceIsRefusedRatherThanReadAsZeros) {
  const Stage stage("any");
  for (const char* const name : {"", "cuda", "cdua:0", "cuda:00", "cuda:-1", "cuda:0 ", "mps:0"}) {
    EXPECT_THROW(read(name), Error) << name;
    EXPECT_THROW(read_free(name), Error) << name;
    EXPECT_THROW(stage[name], Error) << name;
  }
  EXPECT_EQ(read("cuda:7").allocated + stage["xpu:0"].peak, 0);
  current().use_counters("npu:0");
  EXPECT_EQ(read("npu:0").allocated, 0);
}

}  // namespace
}  // namespace memgauge::monitor
