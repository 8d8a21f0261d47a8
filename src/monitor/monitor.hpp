#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "memgauge/figures.hpp"
#include "monitor/inspection_scheduler.hpp"
#include "monitor/release_policy.hpp"
#include "probes/observation.hpp"
#include "recorder/device_tracker.hpp"
#include "recorder/event_stream.hpp"
#include "recorder/host_sampler.hpp"
#include "recorder/recordings.hpp"
#include "recorder/site_finder.hpp"
#include "recorder/stack_table.hpp"
#include "recorder/stage_tracker.hpp"
#include "recorder/step_counter.hpp"

namespace memgauge::monitor {

/// Wires probes, sensors, stages and recordings to one event stream. Thread-safe.
class Monitor {
 public:
  /// `proc` is where procfs is mounted.
  explicit Monitor(const std::filesystem::path& proc = "/proc");

  void observe(const probes::Observation& observation);

  StageId begin_stage(std::string_view name, const recorder::TaskStages& task = {});
  /// For a framework's method. Nothing begins if the thread is already in a stage of this name.
  StageId begin_stage_unless_inside(std::string_view name);
  /// A stage that reports leave out. It gets figures for "host" only if it asks for them.
  StageId begin_watch(bool with_host);
  /// An open stage's figures so far.
  StageResult peek_stage(StageId stage);
  StageResult end_stage(StageId stage);

  void mark_step();
  std::uint64_t steps();
  void optimizer_began();
  /// True if that completed a step.
  bool optimizer_ended(std::uint64_t optimizer);

  Reading read(std::string_view device);
  /// Asks the driver or the kernel, so it is much slower than `read`.
  std::optional<std::uint64_t> read_free(std::string_view device);

  /// An empty `device` is the process.
  void set_metadata(std::string_view device, std::string_view key, std::string_view value);
  std::optional<std::string> metadata(std::string_view device, std::string_view key);

  // See DeviceTracker.
  std::uint64_t change_mark();
  bool take_counters_are_due();
  /// True if the device's figures come from counters, now or as a result.
  bool take_counters(std::string_view device, const recorder::Counters& counters,
                     std::uint64_t change_mark);
  void use_counters(std::string_view device);
  void peak_counter_was_reset(std::string_view device);

  /// Whether to return a device's cache now, given what its driver says. Without
  /// `only_under_pressure`, only a graph capture forbids it.
  ReleaseDecision decide_release(std::string_view device, bool only_under_pressure,
                                 std::optional<std::uint64_t> free);

  /// The calling thread's frees are the work of a cycle collector, or no longer are.
  void set_collecting(bool collecting);
  [[nodiscard]] bool is_collecting() const { return collector_.load() != std::thread::id{}; }

  recorder::Recordings& recordings() { return recordings_; }
  InspectionScheduler& inspections() { return inspections_; }

  /// What a forked child carries over.
  struct Inheritance {
    std::vector<std::filesystem::path> folders;
    recorder::MetadataList metadata;
  };
  /// Keeps the monitor still across `fork`, for as long as the result lives.
  [[nodiscard]] std::unique_lock<std::mutex> lock_for_fork() { return events_.lock(); }
  /// Call in the child, with that lock held. The monitor is never used again.
  Inheritance abandon();

 private:
  recorder::Caller lock_with_stack();
  const std::shared_ptr<recorder::ThreadStages>& this_thread();
  bool begins_iteration(const recorder::Caller& caller, Phase phase, std::uint64_t size);
  template <class Call>
  void on_free(const Call& call);
  template <class Call>
  void on_allocation(const Call& call, const Site& site);
  void warn_if_needed(std::unique_lock<std::mutex>& lock);
  void identify_cuda_devices();
  StageResult figures_of(StageId stage);
  [[nodiscard]] bool has_reserved(DeviceId device) const;
  [[nodiscard]] bool samples_host(StageId stage);

  /// Tells this monitor's per-thread state from that of one that was here before a fork.
  std::uint64_t serial_;
  std::filesystem::path proc_;
  /// Shared with threads that may outlive the monitor.
  std::shared_ptr<recorder::EventStream> shared_events_ = std::make_shared<recorder::EventStream>();
  recorder::EventStream& events_ = *shared_events_;
  // Guarded by the event stream's lock.
  recorder::StackTable stacks_{events_};
  recorder::StageTracker stages_{events_};
  recorder::DeviceTracker devices_{events_};
  recorder::SiteFinder sites_{events_};
  InspectionScheduler inspections_{events_, devices_, stacks_};
  recorder::StepCounter steps_;
  std::uint64_t frees_ = 0;
  std::set<StageId> hostless_watches_;
  std::map<DeviceId, ReleasePolicy> release_policies_;
  int open_pools_ = 0;
  bool has_met_module_ = false;

  std::atomic<std::thread::id> collector_;
  std::atomic<std::uint64_t> collections_{0};

  recorder::HostSampler host_;
  std::shared_ptr<recorder::DriverReader> drivers_ =
      std::make_shared<recorder::DriverReader>(shared_events_);
  recorder::Recordings recordings_{shared_events_, host_, drivers_};
};

}  // namespace memgauge::monitor
