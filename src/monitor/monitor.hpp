#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "memgauge/figures.hpp"
#include "monitor/device_tracker.hpp"
#include "monitor/host_sampler.hpp"
#include "monitor/journal.hpp"
#include "monitor/recorder.hpp"
#include "monitor/stack_table.hpp"
#include "monitor/stage_tracker.hpp"
#include "monitor/step_counter.hpp"
#include "probes/observation.hpp"

namespace memgauge::monitor {

using Facts = std::vector<std::pair<std::string, std::string>>;

/// Wires probes, sensors, stages and recordings to one journal. Thread-safe.
class Monitor {
 public:
  /// `proc` is where procfs is mounted.
  explicit Monitor(const std::filesystem::path& proc = "/proc");

  void observe(const probes::Observation& observation);

  StageId begin_stage(std::string_view name);
  /// An open stage's figures so far.
  StageResult peek_stage(StageId stage);
  StageResult end_stage(StageId stage);

  void mark_step();
  void optimizer_began();
  /// True if that completed a step.
  bool optimizer_ended(std::uint64_t optimizer);

  Reading read(std::string_view device);
  /// Asks the driver or the kernel, so it is much slower than `read`.
  std::optional<std::uint64_t> read_free(std::string_view device);

  /// An empty `device` is the process.
  void set_fact(std::string_view device, std::string_view key, std::string_view value);
  std::optional<std::string> fact(std::string_view device, std::string_view key);

  // See DeviceTracker.
  std::uint64_t change_mark();
  bool take_counters_are_due();
  /// True if the device's figures come from counters, now or as a result.
  bool take_counters(std::string_view device, const Counters& counters, std::uint64_t change_mark);
  void use_counters(std::string_view device);
  void peak_counter_was_reset(std::string_view device);

  /// Recordings are named by their folders. This one's file appears in the background.
  void start_recording(const std::filesystem::path& folder);
  /// Does nothing if there is no such recording.
  void stop_recording(const std::filesystem::path& folder, const Facts& last_facts);
  void stop_recordings(const Facts& last_facts);
  /// Returns what went wrong, if anything.
  std::optional<std::string> flush_recordings();
  /// The program has ended; what follows is the interpreter's teardown.
  void freeze();

  /// What a forked child carries over.
  struct Inheritance {
    std::vector<std::filesystem::path> folders;
    Facts facts;
  };
  /// Keeps the monitor still across `fork`, for as long as the result lives.
  [[nodiscard]] std::unique_lock<std::mutex> lock_for_fork() { return journal_.lock(); }
  /// Call in the child, with that lock held. The monitor is never used again.
  Inheritance abandon();

 private:
  /// The calling thread at a moment when it holds the journal's lock.
  struct Caller {
    std::unique_lock<std::mutex> lock;
    ThreadStages* thread;
    KnownStack* stack;
    probes::AutogradState autograd;
  };

  Caller lock_with_stack();
  const std::shared_ptr<ThreadStages>& this_thread();
  SiteId site_of(const Caller& caller, StageLabel label, Site site);
  template <class Call>
  void on_allocation(const Call& call, const Site& site);
  void warn_if_needed(std::unique_lock<std::mutex>& lock);
  void identify_cuda_devices();
  StageResult figures_of(StageId stage);
  [[nodiscard]] bool has_reserved(DeviceId device) const;
  std::vector<std::shared_ptr<Recorder>> recorders();

  /// Tells this monitor's per-thread state from that of one that was here before a fork.
  std::uint64_t serial_;
  std::filesystem::path proc_;
  Journal journal_;
  // Guarded by the journal's lock.
  StackTable stacks_{journal_};
  StageTracker stages_{journal_};
  DeviceTracker devices_{journal_};
  StepCounter steps_;
  std::vector<std::shared_ptr<Recorder>> recorders_;

  HostSampler host_;
};

}  // namespace memgauge::monitor
