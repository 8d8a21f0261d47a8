#include "tracking/tracker.hpp"

#include <utility>

#include "model/size.hpp"

namespace memgauge::tracking {
namespace {

std::atomic<std::uint64_t> last_serial{0};

}  // namespace

Tracker::Tracker(std::chrono::steady_clock::time_point start, BacklogHandler on_backlog)
    : serial_(++last_serial), ring_(start), on_backlog_(std::move(on_backlog)) {}

void Tracker::abandon() { ++last_serial; }

const std::shared_ptr<ThreadStages>& Tracker::this_thread() {
  ThreadSlot& slot = thread_slot();
  if (slot.tracker_serial != serial_) [[unlikely]]
    take_slot(slot);
  return slot.stages;
}

[[gnu::noinline]] void Tracker::take_slot(ThreadSlot& slot) {
  slot = {serial_, std::make_shared<ThreadStages>(),
          [this, serial = serial_](ThreadStages& thread) {
            if (serial != last_serial || thread.phase == Phase::none) return;
            const Lock lock(*this);
            stages_.end_thread(thread);
          }};
  // What the thread did before we knew it is no sign of a forward pass now.
  slot.stages->nodes_created = slot.stages->nodes_logged = probes::autograd_state().nodes_created;
}

Tracker::Caller::Caller(Tracker& tracker)
    : fingerprint(StackTable::fingerprint()),
      autograd(probes::autograd_state()),
      thread(tracker.this_thread().get()),
      lock(tracker),
      stack(&tracker.stacks_.find(fingerprint, saturating_sub(tracker.allocations_, tracker.frees_),
                                  lock)) {}

CallSite Tracker::site_of(const Caller& caller, StageLabel label) {
  const probes::AutogradState& autograd = caller.autograd;
  ThreadStages& thread = *caller.thread;
  CallSite site{.stack = caller.stack->number, .stage = label.stage, .phase = label.phase};
  site.without_gradients = !autograd.gradients_enabled && label.phase != Phase::backward &&
                           label.phase != Phase::optimizer;
  site.on_backward_thread = autograd.in_backward && thread.phase != Phase::backward;

  const std::uint64_t logged = std::exchange(thread.nodes_logged, autograd.nodes_created);
  if (logged != autograd.nodes_created) {
    caller.stack->builds_graph |= autograd.gradients_enabled;
    ring_.push(NodesCreated{static_cast<NodeNumber>(logged),
                            static_cast<NodeNumber>(autograd.nodes_created), site,
                            autograd.in_backward});
  }
  const bool recomputes = autograd.gradients_enabled && caller.stack->has_module;
  if (autograd.in_backward && !recomputes) {
    site.differentiates = true;
    site.node = static_cast<NodeNumber>(probes::current_node_number());
    site.in_nested_backward = thread.backward_depth > (thread.phase == Phase::backward ? 1 : 0);
  }
  return site;
}

CallSite Tracker::site_of_request(const Caller& caller) {
  return site_of(caller, stages_.before_allocation(*caller.thread, *caller.stack, caller.autograd));
}

void Tracker::end_round() {
  plan_.rounds = saturating_sub(plan_.rounds, 1);
  peak_watch_.end_round();
}

bool Tracker::begins_iteration(const Caller& caller, Phase phase, std::uint64_t size) {
  if (phase == Phase::backward || phase == Phase::optimizer) return false;
  const KnownStack& stack = *caller.stack;
  if (!caller.thread->loops.begins_iteration({stack.place, stack, size, stack.builds_graph, frees_,
                                              steps_, StackTable::call_argument})) {
    return false;
  }
  end_round();
  return true;
}

// PyTorch's work between two calls pushes our code out of the cache, so it is kept in one piece.
// What seldom runs is marked `noinline`.
[[gnu::flatten]] bool Tracker::add(const probes::Allocated& call) {
  const Caller caller(*this);
  const CallSite site = call.adopted ? CallSite{} : site_of_request(caller);
  // A pinned block is seen only when PyTorch's cache has none, which says nothing about loops.
  const bool iterates = !call.adopted && call.device.type != probes::TorchDevice::pinned_type &&
                        begins_iteration(caller, site.phase, call.size);
  if (call.stream != stream_.stream || call.pool != stream_.pool) {
    ring_.push(stream_ = {call.stream, call.pool});
  }
  auto& record = ring_.push_empty<Allocation>();
  record.address = call.address;
  record.size = call.size;
  record.requested = call.requested;
  record.site = site;
  record.device = call.device;
  record.shared = call.shared;
  record.adopted = call.adopted;
  record.uncached = call.uncached;
  record.begins_iteration = iterates;
  record.totals_kind = call.totals_kind;
  record.totals = call.totals;
  const bool is_at_peak = call.totals_kind != probes::TotalsKind::none &&
                          note_level(call.device, site, call.totals.allocated);
  ++allocations_;
  count_change(call.device);
  // A model's objects may be out of reach by the time of any later inspection.
  const bool meets_module =
      !call.adopted && caller.stack->in_module() && !std::exchange(has_met_module_, true);
  return is_at_peak || ((iterates || meets_module) && is_due());
}

bool Tracker::note_level(probes::TorchDevice device, const CallSite& site,
                         std::uint64_t allocated) {
  has_totals_ = true;
  std::uint64_t& peak = peaks_[device.unsigned_index()];
  const std::uint64_t rise = saturating_sub(allocated, peak);
  peak += rise;
  has_new_peak_ |= rise > 0;
  return peak_watch_.see(site.stack, site.phase, allocated, rise);
}

void Tracker::add(const probes::SegmentAdded& call) {
  const Caller caller(*this);
  counters_due_ = true;
  count_change(call.device);
  const CallSite site = call.adopted ? CallSite{} : site_of_request(caller);
  ring_.push(
      std::make_unique<WithSite<probes::SegmentAdded>>(WithSite<probes::SegmentAdded>{call, site}));
}

bool Tracker::add(const probes::RanOut& call) {
  const Caller caller(*this);
  counters_due_ = has_failed_ = true;
  count_change(call.device);
  const CallSite site = site_of_request(caller);
  if (call.device.type != probes::TorchDevice::pinned_type &&
      begins_iteration(caller, site.phase, call.size)) {
    ring_.push(event::Iteration{});
  }
  ring_.push(WithSite<probes::RanOut>{call, site});
  stages_.end_forward(*caller.thread);  // The exception that follows ends the forward pass.
  return true;
}

std::uint64_t Tracker::running_collection() const {
  const std::thread::id collector = collector_.load(std::memory_order_relaxed);
  return collector != std::thread::id{} && collector == std::this_thread::get_id()
             ? collections_.load()
             : 0;
}

void Tracker::set_collecting(bool collecting) {
  if (collecting) ++collections_;
  collector_ = collecting ? std::this_thread::get_id() : std::thread::id{};
}

[[gnu::flatten]] void Tracker::add(const probes::Freed& call) {
  const Lock lock(*this);
  ++frees_;
  count_change(call.device);
  auto& record = ring_.push_empty<Free>();
  record.address = call.address;
  record.collection = running_collection();
  record.device = call.device;
  record.pending = call.pending;
  record.totals_kind = call.totals_kind;
  record.totals = call.totals;
}

void Tracker::add(const probes::Returned& call) {
  const Lock lock(*this);
  ++frees_;
  ++changes_;
  ring_.push(UncachedFree{call.address, running_collection()});
}

void Tracker::add(const probes::CacheEmptied& call) {
  const Caller caller(*this);
  const StageLabel label = stages_.label(*caller.thread, caller.autograd.in_backward);
  ring_.push(WithSite<probes::CacheEmptied>{call, site_of(caller, label)});
}

void Tracker::add(const probes::BackwardBegan& /*call*/) {
  const Caller caller(*this);
  if (stages_.begin_backward(*caller.thread)) ring_.push(BackwardCall{{caller.stack->number}});
}

bool Tracker::add(const probes::BackwardEnded& /*call*/) {
  ThreadStages& thread = *this_thread();
  const Lock lock(*this);
  stages_.end_backward(thread);
  note_training();
  return thread.backward_depth == 0 && is_due();
}

StageId Tracker::begin_stage(std::string_view name, const TaskStages& task) {
  const Caller caller(*this);
  return stages_.begin(this_thread(), name, *caller.stack, task);
}

StageId Tracker::begin_watch() {
  const Lock lock(*this);
  return stages_.begin_watch();
}

bool Tracker::is_inside_stage(std::string_view name) {
  const ThreadStages& thread = *this_thread();
  const Lock lock(*this);
  return stages_.is_inside(thread, name);
}

bool Tracker::end_stage(StageId stage) {
  const Lock lock(*this);
  return stages_.end(stage);
}

void Tracker::count_step() {
  ring_.push(event::Step{});
  ++steps_;
  end_round();
  note_training();
}

void Tracker::end_forward() {
  ThreadStages& thread = *this_thread();
  const Lock lock(*this);
  stages_.end_forward(thread);
}

void Tracker::mark_step() {
  const Caller caller(*this);
  if (!caller.stack->in_module()) stages_.end_forward(*caller.thread);
  if (step_counter_.marked_by_program()) count_step();
}

// A subclass's step that calls its base's, or a wrapper's, fires the hooks again inside the first.
void Tracker::optimizer_began() {
  const Caller caller(*this);
  if (caller.stack->optimizer_depth <= 1) stages_.begin_optimizer(*caller.thread);
}

bool Tracker::optimizer_ended(std::uint64_t optimizer) {
  const Caller caller(*this);
  if (caller.stack->optimizer_depth > 1) return false;
  stages_.end_optimizer(*caller.thread);
  if (!step_counter_.optimizer_stepped(optimizer, stages_.backward_passes())) return false;
  count_step();
  return true;
}

void Tracker::set_code_folders(std::string_view folders) {
  const std::scoped_lock lock(mutex_);
  stacks_.set_code_folders(folders);
}

std::uint64_t Tracker::change_mark() {
  const std::scoped_lock lock(mutex_);
  return changes_;
}

bool Tracker::take_counters_are_due() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(counters_due_, false) || changes_ == 0;
}

void Tracker::expect_counters() {
  const std::scoped_lock lock(mutex_);
  counters_due_ = true;
}

/// A forked process is not inspected until it trains, so the plan may have been "never".
void Tracker::note_training() {
  if (!std::exchange(has_trained_, true)) plan_ = {};
}

bool Tracker::has_trained() {
  const std::scoped_lock lock(mutex_);
  return has_trained_;
}

bool Tracker::is_due() {
  const Time now = ring_.clock().latest();
  return now >= plan_.earliest &&
         (has_new_peak_ || plan_.rounds == 0 ||
          now >= (has_totals_ ? plan_.latest : plan_.latest_without_totals));
}

bool Tracker::is_inspection_due() {
  const std::scoped_lock lock(mutex_);
  ring_.clock().now();
  return has_failed_ || peak_watch_.is_due() || is_due();
}

void Tracker::plan_inspection(const InspectionPlan& plan) {
  const std::scoped_lock lock(mutex_);
  plan_ = plan;
}

InspectionTriggers Tracker::begin_inspection() {
  const std::scoped_lock lock(mutex_);
  has_new_peak_ = false;
  return {std::exchange(has_failed_, false), peak_watch_.take_is_due()};
}

void Tracker::restart() {
  const std::scoped_lock lock(mutex_);
  peaks_ = {};
  peak_watch_ = {};
  plan_ = {};
}

std::size_t Tracker::exchange_pages(std::vector<RecordRing::Page>& pages) {
  const std::scoped_lock lock(mutex_);
  return ring_.exchange(pages);
}

}  // namespace memgauge::tracking
