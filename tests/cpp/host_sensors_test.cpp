#include <gtest/gtest.h>

#include <future>

#include "formats/recording/run_folder.hpp"
#include "memgauge/memgauge.hpp"
#include "model/size.hpp"
#include "recorder/machine_recorder.hpp"
#include "sensors/cgroup.hpp"
#include "sensors/process_tree.hpp"
#include "supervisor/unmonitored_watch.hpp"
#include "support.hpp"
#include "system/system.hpp"

namespace memgauge::sensors {
namespace {

class Host : public ::testing::Test {
 protected:
  void process(int pid, int parent, int pss_kib) const {
    const std::string folder = "proc/" + std::to_string(pid);
    root.write(folder + "/stat",
               std::to_string(pid) + " (a) 1 (b c) S " + std::to_string(parent) + " 0\n");
    if (pss_kib == 0) return;
    root.write(folder + "/smaps_rollup",
               "Rss: 99 kB\nPss_Anon: 1 kB\nPss: " + std::to_string(pss_kib) + " kB\n");
  }

  void mount_version_2(const std::string& path, const std::string& mounted = "/") const {
    root.write("proc/self/cgroup", "0::" + path + "\n");
    root.write("proc/self/mountinfo", "20 1 0:1 / / rw - ext4 /dev/sda rw\n30 20 0:2 " + mounted +
                                          " /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  }

  void group(const std::string& folder, const std::string& limit, int usage, int kills = 0) const {
    root.write(folder + "/memory.max", limit + "\n");
    root.write(folder + "/memory.current", std::to_string(usage) + "\n");
    root.write(folder + "/memory.stat",
               "anon 1\nshmem 7\nactive_file 60\ninactive_file 30\nslab_reclaimable 10\n");
    root.write(folder + "/memory.events",
               "oom 9\noom_kill " + std::to_string(kills) + "\noom_group_kill 5\n");
  }

  [[nodiscard]] auto cgroup() const {
    const CgroupMemory found = read_cgroup_memory(root.path()).value.value_or(CgroupMemory{});
    return std::tuple(found.version, found.limit, found.working_set, found.oom_kills);
  }

  testing::TemporaryFolder root;
};

TEST_F(Host, PssIsSummedOverTheTreeAlone) {
  process(10, 1, 100);
  process(11, 10, 20);
  process(12, 11, 3);
  process(13, 10, 0);  // It ended between two reads.
  process(20, 1, 5000);
  EXPECT_EQ(read_tree_pss(root.path() / "proc", 10).value, 123 * kib);
  EXPECT_EQ(read_tree_pss(root.path() / "proc", 99).reason, "the process has ended");
  EXPECT_EQ(read_pss(root.path() / "proc", 13).reason, "the process's smaps_rollup cannot be read");
}

TEST_F(Host, TheTightestCgroupAboveTheProcessCounts) {
  mount_version_2("/job/step/task");
  group("cg/job", "1000", 900, 4);
  group("cg/job/step", "800", 400, 1);
  group("cg/job/step/task", "max", 50, 1);
  EXPECT_EQ(cgroup(), std::tuple(2, 1000, 800, 1));
  group("cg/job", "max", 900);
  group("cg/job/step", "max", 400);
  EXPECT_EQ(cgroup(), std::tuple(2, std::optional<std::uint64_t>(), 0, 1));
}

TEST_F(Host, AnyCgroupAboveTheProcessCanKillItsGroup) {
  const auto kills_together = [this] {
    return read_cgroup_memory(root.path()).value.value_or(CgroupMemory{}).kills_together;
  };
  mount_version_2("/pod/task");
  group("cg/pod", "1000", 900);
  group("cg/pod/task", "max", 900);
  EXPECT_EQ(kills_together(), std::nullopt);
  root.write("cg/pod/task/memory.oom.group", "0\n");
  EXPECT_EQ(kills_together(), false);
  root.write("cg/pod/memory.oom.group", "1\n");
  EXPECT_EQ(kills_together(), true);
}

TEST_F(Host, AProcessWithPytorchAndNoRecordingIsUnmonitored) {
  const std::string both = "/libc10.so\n/libmemgauge.so.0";
  const std::vector<std::pair<std::string, const char*>> processes{
      {"/libc.so", ""},
      {"/libc10.so", "MEMGAUGE_RUN=run"},
      {both, "MEMGAUGE_RUN=run"},
      {both, ""},
      {both, ""},
      {"/libc10.so\n/torch_shm_manager", ""}};
  int pid = 10;
  for (const auto& [libraries, environment] : processes) {
    const std::string folder = "proc/" + std::to_string(pid);
    process(pid, pid - 1, 1);
    root.write(folder + "/maps", libraries + "\n[stack]\n");
    root.write(folder + "/environ", environment);
    std::filesystem::create_symlink("/bin/job" + std::to_string(pid++),
                                    root.path() / folder / "exe");
  }
  root.write("run/node-13.mgr", "");
  supervisor::UnmonitoredWatch watch(root.path() / "run", 10, root.path() / "proc");
  const auto noted = [&] {
    watch.look();
    return formats::list_run(root.path() / "run").unrecorded;
  };
  const auto sentence = [](const std::string& program) {
    return "a process ran without memgauge: " + program +
           ": it uses PyTorch; `memgauge run --libtorch` records C++ programs";
  };
  EXPECT_EQ(noted(), std::vector{sentence("/bin/job11")});
  EXPECT_EQ(noted(), (std::vector{sentence("/bin/job11"), sentence("/bin/job14")}));
}

TEST_F(Host, AContainerSeesOnlyItsOwnCgroup) {
  group("cg", "500", 300);
  mount_version_2("/docker/abc", "/docker/abc");
  EXPECT_EQ(cgroup(), std::tuple(2, 500, 200, 0));
  mount_version_2("/docker/abc");
  EXPECT_EQ(cgroup(), std::tuple(2, 500, 200, 0));
}

TEST_F(Host, OnAHybridHostVersionOneHasTheMemory) {
  root.write("proc/self/cgroup", "0::/other\n5:cpu,memory:/job\n");
  root.write("proc/self/mountinfo",
             "30 20 0:2 / /unified rw - cgroup2 cgroup2 rw\n"
             "31 20 0:3 / /mem rw - cgroup cgroup rw,cpu,memory\n");
  root.write("mem/job/memory.usage_in_bytes", "700\n");
  root.write("mem/job/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("mem/job/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n");
  EXPECT_EQ(cgroup(), std::tuple(1, std::optional<std::uint64_t>(), 700, 2));
  root.write("mem/job/memory.stat",
             "inactive_file 1\nhierarchical_memory_limit 900\ntotal_inactive_file 50\n"
             "total_active_file 150\n");
  EXPECT_EQ(cgroup(), std::tuple(1, 900, 500, 2));
}

TEST_F(Host, AMissingCgroupHasItsReason) {
  EXPECT_EQ(read_cgroup_memory(root.path()).reason, "the process is in no memory cgroup");
  mount_version_2("/");
  EXPECT_NE(read_cgroup_memory(root.path()).reason.find("not mounted"), std::string::npos);
}

TEST_F(Host, TheReportHasTheLimitAndOnlyThisJobsKills) {
  mount_version_2("/");
  group("cg", "1000", 900, 3);
  root.write("run/x.exit", "signal 9\n");
  recorder::MachineRecorder machine(root.path() / "run", 10, root.path());
  const auto host = [&] { return load(root.path() / "run").hosts; };
  while (host().empty() || !host()[0].oom_kills) std::this_thread::yield();
  group("cg", "1000", 200, 4);
  machine.stop();
  const HostReport report = host().at(0);
  EXPECT_EQ(std::tuple(report.peak_cgroup, report.cgroup_limit, report.oom_kills),
            std::tuple(800, 1000, 1));
  EXPECT_FALSE(report.peak_shm);
  EXPECT_EQ(report.unknown.at("peak_shm"), "there is no /dev/shm");
}

TEST(Poller, APollThatOnlyWaitedIsRepeated) {
  const auto second_poll = std::make_shared<std::promise<void>>();
  const recorder::Poller poller("test", std::chrono::milliseconds(1),
                                [second_poll, polls = 0]() mutable {
                                  if (++polls == 1)
                                    std::this_thread::sleep_for(std::chrono::milliseconds(600));
                                  if (polls == 2) second_poll->set_value();
                                });
  EXPECT_EQ(second_poll->get_future().wait_for(std::chrono::seconds(30)),
            std::future_status::ready);
}

TEST(Poller, ACostlyFirstPollDoesNotPutOffTheSecond) {
  const auto second_poll = std::make_shared<std::promise<void>>();
  const recorder::Poller poller(
      "test", std::chrono::milliseconds(1), [second_poll, polls = 0]() mutable {
        // 200 times this is the longest pause, of a minute.
        while (system::thread_cpu_time() < std::chrono::milliseconds(300)) {
        }
        if (++polls == 2) second_poll->set_value();
      });
  EXPECT_EQ(second_poll->get_future().wait_for(std::chrono::seconds(45)),
            std::future_status::ready);
}

TEST(Poller, NobodyWaitsForAHungSensor) {
  std::promise<void> recovered;
  const auto finished = std::make_shared<std::atomic<bool>>(false);
  {
    recorder::Poller poller("test", std::chrono::milliseconds(1),
                            [finished, hang = recovered.get_future().share()] {
                              hang.wait();
                              *finished = true;
                            });
    poller.poll_now();
  }
  EXPECT_FALSE(*finished);
  recovered.set_value();
}

}  // namespace
}  // namespace memgauge::sensors
