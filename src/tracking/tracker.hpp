#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "probes/observation.hpp"
#include "tracking/peak_watch.hpp"
#include "tracking/record_ring.hpp"
#include "tracking/stack_table.hpp"
#include "tracking/stage_tracker.hpp"
#include "tracking/step_counter.hpp"
#include "tracking/thread_slot.hpp"

namespace memgauge::tracking {

/// When the program's objects may next be worth inspecting, in terms that a hook can check without
/// the ledger. The default is "now".
struct InspectionPlan {
  static constexpr Time never = UINT64_MAX;

  Time earliest = 0;
  /// From then on: at a GPU's new peak, after this many steps and iterations, or at `latest`.
  std::uint64_t rounds = 0;
  Time latest = 0;
  /// In place of `latest`, if no allocator gives its totals, so that only the ledger knows peaks.
  Time latest_without_totals = 0;
};

/// What has happened since the last inspection.
struct InspectionTriggers {
  bool has_failed = false;
  /// See PeakWatch.
  bool is_at_peak = false;
};

/// All that a hook does: it finds the thread's stack and stage, and adds a record to the ring. The
/// recorder does the rest later. Thread-safe.
///
/// Its lock is taken inside PyTorch's allocator lock, so it is never held for long.
class Tracker {
 public:
  /// Called with no lock of ours, when the ring has a backlog.
  using BacklogHandler = std::function<void(RecordRing::Backlog)>;

  Tracker(std::chrono::steady_clock::time_point start, BacklogHandler on_backlog);

  // These return whether it is time to inspect the program's objects.
  bool add(const probes::Allocated& call);
  bool add(const probes::RanOut& call);
  bool add(const probes::BackwardEnded& call);

  void add(const probes::Freed& call);
  void add(const probes::Returned& call);
  void add(const probes::SegmentAdded& call);
  void add(const probes::CacheEmptied& call);
  void add(const probes::BackwardBegan& call);
  /// Any other call is passed on as it is.
  template <class Call>
  void add(const Call& call) {
    const Lock lock(*this);
    if constexpr (requires { call.device; } && !std::is_same_v<Call, probes::UsedOnStream>) {
      count_change(call.device);
    }
    ring_.push(call);
  }

  // See StageTracker.
  StageId begin_stage(std::string_view name, const TaskStages& task);
  StageId begin_watch();
  bool is_inside_stage(std::string_view name);
  bool end_stage(StageId stage);  /// The calling thread's forward pass is over, although no
                                  /// backward pass has followed.
  void end_forward();
  void mark_step();
  void optimizer_began();
  /// True if that completed a step.
  bool optimizer_ended(std::uint64_t optimizer);

  /// The calling thread's frees are the work of a cycle collector, or no longer are.
  void set_collecting(bool collecting);
  [[nodiscard]] bool is_collecting() const { return collector_.load() != std::thread::id{}; }

  void set_code_folders(std::string_view folders);

  /// Changes whenever a GPU hook fires.
  std::uint64_t change_mark();
  /// A retry always ends in a new segment or an OOM, so the counters need no reading in between.
  /// Until a hook has fired, though, only the counters can show that the hooks miss everything.
  bool take_counters_are_due();
  void expect_counters();

  bool is_inspection_due();
  void plan_inspection(const InspectionPlan& plan);
  /// Call as an inspection begins.
  InspectionTriggers begin_inspection();
  /// There has been a backward pass or a step.
  bool has_trained();
  /// A recording has begun, whose peaks count from now.
  void restart();

  /// See RecordRing::exchange.
  std::size_t exchange_pages(std::vector<RecordRing::Page>& pages);

  /// Keeps hooks out across `fork`.
  [[nodiscard]] system::SpinLock& mutex() { return mutex_; }
  /// In a forked child: threads that end must leave the parent's tracker alone.
  static void abandon();

 private:
  /// Holds the tracker's lock, and deals with the ring's backlog after releasing it.
  class Lock : public std::unique_lock<system::SpinLock> {
   public:
    explicit Lock(Tracker& tracker) : unique_lock(tracker.mutex_), tracker_(&tracker) {}
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      if (!owns_lock()) return;
      const RecordRing::Backlog backlog = tracker_->ring_.take_backlog();
      if (backlog == RecordRing::Backlog::small) [[likely]]
        return;
      unlock();
      tracker_->on_backlog_(backlog);
    }

   private:
    Tracker* tracker_;
  };

  /// The calling thread, with the lock. What needs no lock is read before it is taken.
  struct Caller {
    explicit Caller(Tracker& tracker);

    std::uint64_t fingerprint;
    probes::AutogradState autograd;
    ThreadStages* thread;
    Lock lock;
    KnownStack* stack;
  };

  const std::shared_ptr<ThreadStages>& this_thread();
  void take_slot(ThreadSlot& slot);
  CallSite site_of(const Caller& caller, StageLabel label);
  CallSite site_of_request(const Caller& caller);
  bool begins_iteration(const Caller& caller, Phase phase, std::uint64_t size);
  void count_change(probes::TorchDevice device) { changes_ += device.is_gpu() ? 1U : 0U; }
  /// True if the program is at its peak again.
  bool note_level(probes::TorchDevice device, const CallSite& site, std::uint64_t allocated);
  void end_round();
  void count_step();
  void note_training();
  [[nodiscard]] std::uint64_t running_collection() const;
  bool is_due();

  system::SpinLock mutex_;
  /// Tells this tracker's per-thread state from that of one that was here before a fork.
  std::uint64_t serial_;
  RecordRing ring_;
  StreamChange stream_;
  std::uint64_t allocations_ = 0;
  std::uint64_t frees_ = 0;
  std::uint64_t changes_ = 0;
  std::uint64_t steps_ = 0;
  std::atomic<std::thread::id> collector_;
  std::atomic<std::uint64_t> collections_{0};
  bool counters_due_ = true;
  bool has_totals_ = false;
  bool has_new_peak_ = false;
  bool has_failed_ = false;
  bool has_trained_ = false;
  InspectionPlan plan_{InspectionPlan::never};
  StackTable stacks_{ring_};
  /// The highest allocated bytes of each GPU, by PyTorch's index and its own totals.
  std::array<std::uint64_t, probes::TorchDevice::most_indexes> peaks_{};
  PeakWatch peak_watch_;
  bool has_met_module_ = false;
  StageTracker stages_{ring_};
  StepCounter step_counter_;
  BacklogHandler on_backlog_;
};

}  // namespace memgauge::tracking
