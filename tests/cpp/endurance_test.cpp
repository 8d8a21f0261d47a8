#include <gtest/gtest.h>

#include <csignal>
#include <random>
#include <thread>

#include "busy_job.hpp"
#include "formats/recording/run_folder.hpp"
#include "memgauge/memgauge.hpp"
#include "supervisor/child_process.hpp"
#include "support.hpp"

namespace memgauge {
namespace {

namespace fs = std::filesystem;
using testing::BusyJob;

pid_t start_job(const fs::path& folder, const std::string& steps, const std::string& leak = "0",
                const std::string& steps_per_flush = "0") {
  return supervisor::spawn(
      {testing::build_folder() / "busy_job", folder, steps, leak, steps_per_flush},
      {"MEMGAUGE_MAX_SIZE=2MiB"}, {.output = STDERR_FILENO});
}

std::uintmax_t bytes_in(const fs::path& folder) {
  // By inode, since a file may be renamed while we look.
  std::map<ino_t, std::uintmax_t> sizes;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    struct stat status{};
    if (::stat(file.c_str(), &status) == 0)
      sizes[status.st_ino] = static_cast<std::uintmax_t>(status.st_size);
  }
  std::uintmax_t total = 0;
  for (const auto& [inode, size] : sizes) total += size;
  return total;
}

/// Checks each event against the plan, and returns the steps whose highest point is there.
std::set<std::uint64_t> check_events(const fs::path& file, BusyJob::Plan plan) {
  std::set<std::uint64_t> steps;
  std::uint64_t wrong = 0;
  const auto check = [&](const History& history, const Event& next) {
    const auto* const made = std::get_if<event::Allocate>(&next);
    if (made == nullptr) return;
    const std::uint64_t step = history.ledger.state().steps;
    const std::uint64_t place = (history.ledger.device(made->device).events - 1) % 1000;
    if (place == BusyJob::blocks - 1) steps.insert(step);
    if (place >= BusyJob::blocks || made->size != plan.size_of(step, place)) ++wrong;
  };
  const History history = formats::read_recording(file, {check});
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(history.damaged_places, 0);
  return steps;
}

TEST(Endurance, ALongRunStaysUnderItsCapAndKeepsWhatMatters) {
  const testing::TemporaryFolder folder;
  const pid_t job = start_job(folder.path(), "3500", "0", "250");
  int status = -1;
  std::uintmax_t most = 0;
  while (::waitpid(job, &status, WNOHANG) == 0) {
    most = std::max(most, bytes_in(folder.path()));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(status, 0);
  EXPECT_LE(most, 2 * mib);
  const Report report = load(folder.path());
  const ProcessReport& process = report.processes.at(0);
  const BusyJob::Plan plan{.spike_step = 1500};
  std::uint64_t peak = 0;
  for (std::uint64_t block = 0; block < BusyJob::blocks; ++block) peak += plan.size_of(1500, block);
  EXPECT_EQ(process.devices.at(0).peak_allocated, peak);
  EXPECT_EQ(process.devices.at(0).events, 3'500'000);
  EXPECT_GT(process.dropped_events, 1'000'000);
  EXPECT_TRUE(report.complete);
  EXPECT_TRUE(report.notices.back().starts_with("to stay under --max-size"))
      << report.notices.back();
  const std::set<std::uint64_t> steps = check_events(process.recording, plan);
  EXPECT_TRUE(steps.contains(0));
  EXPECT_EQ(process.lost_events, 0);
  EXPECT_TRUE(steps.contains(1500));
  EXPECT_TRUE(steps.contains(3499));
}

TEST(Endurance, ALeakIsMeasuredExactlyAcrossWhatWasDropped) {
  const testing::TemporaryFolder folder;
  int status = -1;
  ::waitpid(start_job(folder.path(), "1500", "1048576"), &status, 0);
  EXPECT_EQ(status, 0);
  const Report report = load(folder.path());
  EXPECT_GT(report.processes.at(0).dropped_events, 0);
  ASSERT_EQ(report.findings.at(0).kind, Kind::leak);
  EXPECT_EQ(report.findings[0].bytes_per_step, mib);
}

TEST(Endurance, ThreadsAllocateAndOpenStagesWhileRecordingsComeAndGo) {
  constexpr std::uint64_t rounds = 5000;
  const probes::TorchDevice gpu = probes::TorchDevice::cuda(0);
  const testing::TemporaryFolder whole;
  monitor::Monitor monitor;
  monitor.recordings().start(whole.path());
  {
    std::vector<std::jthread> threads;
    for (std::uint64_t address = gib; address <= 3 * gib; address += gib) {
      threads.emplace_back([&, address] {
        for (std::uint64_t round = 0; round < rounds; ++round) {
          const StageId stage = round % 50 == 0 ? monitor.begin_stage("work") : StageId::none;
          monitor.observe(probes::Allocated{.device = gpu, .address = address, .size = mib});
          EXPECT_GE(monitor.read("cuda:0").allocated, mib);
          monitor.observe(probes::Freed{gpu, false, address});
          if (stage != StageId::none) monitor.end_stage(stage);
        }
      });
    }
    for (int round = 0; round < 5; ++round) {
      const testing::TemporaryFolder brief;
      monitor.recordings().start(brief.path(), /*with_machine=*/true);
      monitor.recordings().flush();
      monitor.recordings().stop(brief.path(), {});
    }
  }
  monitor.recordings().stop_all({});
  const DeviceReport device = load(whole.path()).processes.at(0).devices.at(0);
  EXPECT_EQ(std::pair(device.events, device.allocated), std::pair(6 * rounds, 0UL));
}

TEST(Endurance, TwoHundredKillsLeaveTwoHundredTrueRecordings) {
  std::mt19937_64 random(0);
  int with_steps = 0;
  for (int kill = 0; kill < 200; ++kill) {
    const testing::TemporaryFolder folder;
    const pid_t job = start_job(folder.path(), "1000000000");
    // One kill in ten may come before the first step is written. The others wait for some steps,
    // of 4 KiB each, however slow the machine is.
    const bool is_early = kill % 10 == 0;
    while (bytes_in(folder.path()) <= (is_early ? 0 : 32 * kib)) {
      ASSERT_EQ(::waitpid(job, nullptr, WNOHANG), 0) << "the job ended by itself";
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 80'000));
    ::kill(job, SIGKILL);
    int status = 0;
    ::waitpid(job, &status, 0);
    EXPECT_EQ(supervisor::status_from(status).signal, SIGKILL);
    const Report report = load(folder.path());
    ASSERT_EQ(report.processes.size(), 1);
    EXPECT_EQ(report.outcome, Outcome::unknown);
    with_steps += check_events(report.processes[0].recording, {}).empty() ? 0 : 1;
  }
  EXPECT_GE(with_steps, 180);
}

}  // namespace
}  // namespace memgauge
