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
#include "recorder/host_sampler.hpp"
#include "recorder/process_stream.hpp"
#include "recorder/recordings.hpp"

namespace memgauge::monitor {

/// Wires probes, sensors, stages and recordings to one event stream. Thread-safe.
class Monitor {
 public:
  /// `proc` is where procfs is mounted.
  explicit Monitor(const std::filesystem::path& proc = "/proc");

  void observe(const probes::Observation& observation);

  StageId begin_stage(std::string_view name, const tracking::TaskStages& task = {});
  /// For a framework's method. Nothing begins if the thread is already in a stage of this name.
  StageId begin_stage_unless_inside(std::string_view name);
  /// A stage that reports leave out. It gets figures for "host" only if it asks for them.
  StageId begin_watch(bool with_host);
  /// An open stage's figures so far.
  StageResult peek_stage(StageId stage);
  StageResult end_stage(StageId stage);

  /// See InspectionScheduler. These read the host's memory first.
  void begin_cell(std::string_view name);
  void end_cell(std::string_view exception, bool ran_out);

  std::uint64_t steps();

  Reading read(std::string_view device);
  /// Asks the driver or the kernel, so it is much slower than `read`.
  std::optional<std::uint64_t> read_free(std::string_view device);

  /// An empty `device` is the process.
  void set_metadata(std::string_view device, std::string_view key, std::string_view value);
  std::optional<std::string> metadata(std::string_view device, std::string_view key);

  /// True if the device's figures come from counters, now or as a result.
  bool take_counters(std::string_view device, const recorder::Counters& counters,
                     std::uint64_t change_mark);
  void use_counters(std::string_view device);
  void peak_counter_was_reset(std::string_view device);

  /// Whether to return a device's cache now, given what its driver says. Without
  /// `only_under_pressure`, only a graph capture forbids it.
  ReleaseDecision decide_release(std::string_view device, bool only_under_pressure,
                                 std::optional<std::uint64_t> free);

  recorder::ProcessStream& events() { return events_; }
  tracking::Tracker& tracker() { return tracker_; }
  recorder::Recordings& recordings() { return recordings_; }
  InspectionScheduler& inspections() { return inspections_; }

  /// What a forked child carries over.
  struct Inheritance {
    std::vector<std::filesystem::path> folders;
    recorder::MetadataList metadata;
  };
  struct ForkLock {
    std::unique_lock<recorder::ProcessStream> events;
    std::unique_lock<system::SpinLock> tracker;
  };

  /// Keeps the monitor still across `fork`, for as long as the result lives.
  [[nodiscard]] ForkLock lock_for_fork() {
    return {std::unique_lock(events_), std::unique_lock(tracker_.mutex())};
  }
  /// Call in the child, with that lock held. The monitor is never used again.
  Inheritance abandon(bool is_new_program);

 private:
  void identify_cuda_devices();
  StageResult figures_of(StageId stage);
  [[nodiscard]] bool has_reserved(DeviceId device) const;
  [[nodiscard]] bool samples_host(StageId stage);

  /// Shared with threads that may outlive the monitor.
  std::shared_ptr<recorder::ProcessStream> shared_events_ =
      std::make_shared<recorder::ProcessStream>();
  recorder::ProcessStream& events_ = *shared_events_;
  tracking::Tracker& tracker_ = events_.tracker();
  std::filesystem::path proc_;

  // Guarded by the event stream's lock.
  recorder::DeviceTracker& devices_ = events_.devices();
  InspectionScheduler inspections_{events_};
  std::set<StageId> hostless_watches_;
  std::map<DeviceId, ReleasePolicy> release_policies_;

  recorder::HostSampler host_;
  std::shared_ptr<recorder::DriverReader> drivers_ =
      std::make_shared<recorder::DriverReader>(shared_events_);
  recorder::Recordings recordings_{shared_events_, host_, drivers_};
};

}  // namespace memgauge::monitor
