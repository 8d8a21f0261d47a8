#include "monitor/monitor.hpp"

#include <algorithm>

#include "ledger/releasable.hpp"
#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "recorder/job.hpp"
#include "recorder/thread_slot.hpp"
#include "sensors/cuda_driver.hpp"
#include "sensors/process_memory.hpp"
#include "system/warning.hpp"

#include "system/system.hpp"

namespace memgauge::monitor {
namespace {

std::atomic<std::uint64_t> last_serial{0};

bool is_host_memory(std::string_view device) { return device == "cpu" || device == "host"; }

/// From Python 3.13 the request may give up the GIL and wait for it, while the thread that has it
/// waits for our lock.
void ask_for_safe_point(std::unique_lock<std::mutex>& lock) {
  if (lock.owns_lock()) lock.unlock();
  InspectionScheduler::request_safe_point();
}

}  // namespace

Monitor::Monitor(const std::filesystem::path& proc)
    : serial_(++last_serial), proc_(proc), host_(events_, devices_, proc / "self") {
  set_metadata("", metadata::pid, std::to_string(system::process_id()));
  set_metadata("", metadata::parent_pid, std::to_string(system::parent_id()));
  set_metadata("", metadata::hostname, recorder::host_name());
}

const std::shared_ptr<recorder::ThreadStages>& Monitor::this_thread() {
  recorder::ThreadSlot& slot = recorder::thread_slot();
  if (slot.monitor_serial != serial_) [[unlikely]] {
    slot = {serial_, std::make_shared<recorder::ThreadStages>(),
            [this, serial = serial_](recorder::ThreadStages& thread) {
              if (serial != last_serial || thread.phase == Phase::none) return;
              const auto lock = events_.lock();
              stages_.end_thread(thread);
            }};
    // What the thread did before we knew it is no sign of a forward pass now.
    slot.stages->nodes_created = slot.stages->nodes_logged = probes::autograd_state().nodes_created;
  }
  return slot.stages;
}

recorder::Caller Monitor::lock_with_stack() {
  const std::uint64_t fingerprint = recorder::StackTable::fingerprint();
  const probes::AutogradState autograd = probes::autograd_state();
  recorder::ThreadStages* const thread = this_thread().get();
  auto lock = events_.lock();
  const bool works_for_another = autograd.in_backward && thread->phase != Phase::backward;
  recorder::KnownStack& stack =
      stacks_.find(fingerprint, works_for_another ? stages_.backward_stack() : StackId::none, lock);
  return {std::move(lock), thread, &stack, autograd};
}

bool Monitor::begins_iteration(const recorder::Caller& caller, Phase phase, std::uint64_t size) {
  if (phase == Phase::backward || phase == Phase::optimizer) return false;
  const recorder::KnownStack& stack = *caller.stack;
  return caller.thread->loops.begins_iteration(
      {stack.id, stack, stack.outer_module, index_of(stack.module), size, stack.builds_graph,
       frees_, events_.ledger().state().steps, recorder::StackTable::call_argument});
}

template <class Call>
void Monitor::on_allocation(const Call& call, const Site& site) {
  recorder::Caller caller = lock_with_stack();
  Site placed = site;
  placed.device = devices_.id_of(call.device);
  if (site.adopted) {
    devices_.on(call, placed.device, events_.catalog().intern(placed), TextId::none);
    return;
  }
  const recorder::StageLabel label =
      stages_.before_allocation(*caller.thread, *caller.stack, caller.autograd);
  const SiteId id = sites_.find(caller, label, placed);
  // A model's objects may be out of reach by the time of any later look.
  bool wants_look = caller.stack->in_module() && !std::exchange(has_met_module_, true);
  // A segment comes just before its block, and a pinned block only when the cache has none.
  if (!std::is_same_v<Call, probes::SegmentAdded> && placed.device != DeviceId::pinned &&
      begins_iteration(caller, label.phase, call.size)) {
    events_.emit(event::Iteration{});
    wants_look |= inspections_.is_due();
  }
  devices_.on(call, placed.device, id, label.stage);
  if constexpr (std::is_same_v<Call, probes::RanOut>) {
    stages_.end_forward(*caller.thread);  // The exception that follows ends the forward pass.
    inspections_.note_failure();
    wants_look = true;
  }
  wants_look = wants_look && events_.is_recording();
  warn_if_needed(caller.lock);
  if (wants_look) ask_for_safe_point(caller.lock);
}

template <class Call>
void Monitor::on_free(const Call& call) {
  const std::thread::id collector = collector_.load(std::memory_order_relaxed);
  const bool is_collected =
      collector != std::thread::id{} && collector == std::this_thread::get_id();
  auto lock = events_.lock();
  ++frees_;
  devices_.on(call, is_collected ? std::optional(collections_.load()) : std::nullopt);
  warn_if_needed(lock);
}

void Monitor::set_collecting(bool collecting) {
  if (collecting) ++collections_;
  collector_ = collecting ? std::this_thread::get_id() : std::thread::id{};
}

void Monitor::warn_if_needed(std::unique_lock<std::mutex>& lock) {
  if (!devices_.has_warning()) [[likely]] {
    return;
  }
  const std::string warning = devices_.take_warning();
  lock.unlock();
  system::warn_once("fallback", warning);
}

void Monitor::observe(const probes::Observation& observation) {
  using namespace probes;
  const Overloaded handle{
      [this](const Allocated& call) {
        on_allocation(call, {.shared = call.shared,
                             .adopted = call.adopted,
                             .stream = call.stream,
                             .pool_high = call.pool.high,
                             .pool_low = call.pool.low});
      },
      [this](const SegmentAdded& call) {
        on_allocation(call, {.adopted = call.adopted,
                             .stream = call.stream,
                             .pool_high = call.pool.high,
                             .pool_low = call.pool.low});
      },
      [this](const RanOut& call) { on_allocation(call, {.stream = call.stream}); },
      [this](const Freed& call) { on_free(call); },
      [this](const Returned& call) { on_free(call); },
      [this](const CacheEmptied& call) {
        const recorder::Caller caller = lock_with_stack();
        const recorder::StageLabel label =
            stages_.label(*caller.thread, caller.autograd.in_backward);
        events_.emit(event::CacheRelease{sites_.find(caller, label, {}), call.microseconds,
                                         call.pool.high, call.pool.low});
      },
      [this](const PoolChanged& call) {
        const auto lock = events_.lock();
        if (call.action == event::PoolAction::begin) ++open_pools_;
        if (call.action == event::PoolAction::end) open_pools_ = std::max(open_pools_ - 1, 0);
        events_.emit(
            event::Pool{devices_.id_of(call.device), call.action, call.pool.high, call.pool.low});
      },
      [this](const Noted& call) {
        set_metadata(call.device ? call.device->name() : "", call.key, call.value);
      },
      [this](const GpuStarted&) { identify_cuda_devices(); },
      [this](const BackwardBegan&) {
        const recorder::Caller caller = lock_with_stack();
        stages_.begin_backward(*caller.thread, caller.stack->id);
      },
      [this](const BackwardEnded&) {
        recorder::Caller caller = lock_with_stack();
        stages_.end_backward(*caller.thread);
        inspections_.note_backward();
        if (caller.thread->backward_depth == 0 && inspections_.is_due())
          ask_for_safe_point(caller.lock);
      },
      [this](const auto& call) {
        auto lock = events_.lock();
        devices_.on(call);
        warn_if_needed(lock);
      }};
  std::visit(handle, observation);
}

void Monitor::identify_cuda_devices() {
  int index = 0;
  for (const sensors::CudaDevice& device : sensors::list_cuda_devices()) {
    const std::string name = probes::TorchDevice::cuda(index++).name();
    set_metadata(name, metadata::name, device.name);
    set_metadata(name, metadata::uuid, device.uuid);
    set_metadata(name, metadata::capacity, std::to_string(device.total));
  }
  recordings_.watch_drivers();
}

StageId Monitor::begin_stage(std::string_view name, const recorder::TaskStages& task) {
  host_.hold();
  host_.sample_now();
  const auto& thread = this_thread();
  recorder::Caller caller = lock_with_stack();
  const StageId stage = stages_.begin(thread, name, *caller.stack, task);
  caller.lock.unlock();
  if (stage == StageId::none) {
    host_.release();
    system::warn_once("stages", "over 1,024 stages are open at once; the newest are not measured");
  }
  return stage;
}

StageId Monitor::begin_stage_unless_inside(std::string_view name) {
  const recorder::ThreadStages& thread = *this_thread();
  auto lock = events_.lock();
  if (stages_.is_inside(thread, name)) return StageId::none;
  lock.unlock();
  return begin_stage(name);
}

StageId Monitor::begin_watch(bool with_host) {
  if (with_host) host_.sample_now();
  auto lock = events_.lock();
  const StageId watch = stages_.begin_watch();
  if (watch == StageId::none) return watch;
  if (!with_host) hostless_watches_.insert(watch);
  lock.unlock();
  if (with_host) host_.hold();
  return watch;
}

bool Monitor::samples_host(StageId stage) {
  const auto lock = events_.lock();
  return stage != StageId::none && !hostless_watches_.contains(stage);
}

bool Monitor::has_reserved(DeviceId device) const {
  return (is_accelerator(device) || device == DeviceId::process) &&
         !events_.metadata(device, "unknown.reserved");
}

StageResult Monitor::figures_of(StageId stage) {
  StageResult result;
  for (const auto& [device, span] : events_.ledger().spans(stage)) {
    result[events_.catalog()[device]] = {
        span.begin, span.end, span.peak.allocated,
        has_reserved(device) ? std::optional(span.peak.reserved) : std::nullopt, span.peak_active};
  }
  return result;
}

StageResult Monitor::peek_stage(StageId stage) {
  if (samples_host(stage)) host_.sample_now();
  const auto lock = events_.lock();
  return figures_of(stage);
}

StageResult Monitor::end_stage(StageId stage) {
  const bool with_host = samples_host(stage);
  if (with_host) host_.sample_now();
  auto lock = events_.lock();
  StageResult result = figures_of(stage);
  const bool was_open = stages_.end(stage);
  hostless_watches_.erase(stage);
  lock.unlock();
  if (was_open && with_host) host_.release();
  return result;
}

void Monitor::mark_step() {
  const recorder::Caller caller = lock_with_stack();
  if (!caller.stack->in_module()) stages_.end_forward(*caller.thread);
  if (steps_.marked_by_program()) events_.emit(event::Step{});
}

std::uint64_t Monitor::steps() {
  const auto lock = events_.lock();
  return events_.ledger().state().steps;
}

// A subclass's step that calls its base's, or a wrapper's, fires the hooks again inside the first.
void Monitor::optimizer_began() {
  const recorder::Caller caller = lock_with_stack();
  if (caller.stack->optimizer_depth <= 1) stages_.begin_optimizer(*caller.thread);
}

bool Monitor::optimizer_ended(std::uint64_t optimizer) {
  const recorder::Caller caller = lock_with_stack();
  if (caller.stack->optimizer_depth > 1) return false;
  stages_.end_optimizer(*caller.thread);
  if (!steps_.optimizer_stepped(optimizer, stages_.backward_passes())) return false;
  events_.emit(event::Step{});
  return true;
}

Reading Monitor::read(std::string_view device) {
  Reading reading;
  if (device == "host") host_.sample_now();
  if (is_host_memory(device)) {
    if (const auto machine = sensors::read_machine_memory(proc_)) reading.total = machine->total;
  }
  const auto lock = events_.lock();
  const DeviceId id = events_.catalog().find_device(device).value_or(DeviceId::process);
  const Level now = events_.ledger().device(id).now;
  reading.allocated = now.allocated;
  reading.active = now.allocated + events_.ledger().device(id).pending;
  if (has_reserved(id)) reading.reserved = now.reserved;
  if (const auto capacity = events_.metadata(id, metadata::capacity)) {
    reading.total = parse_number<std::uint64_t>(*capacity);
  }
  reading.retries = devices_.retries(id);
  reading.ooms = devices_.ooms(id);
  return reading;
}

std::optional<std::uint64_t> Monitor::read_free(std::string_view device) {
  if (is_host_memory(device)) {
    const auto machine = sensors::read_machine_memory(proc_);
    return machine ? std::optional(machine->available) : std::nullopt;
  }
  constexpr std::string_view cuda = "cuda:";
  const auto index =
      device.starts_with(cuda) ? parse_number<int>(device.substr(cuda.size())) : std::nullopt;
  if (const auto free = index ? sensors::read_cuda_free(*index) : std::nullopt) return free;
  auto lock = events_.lock();
  const DeviceId id = events_.catalog().find_device(device).value_or(DeviceId::process);
  lock.unlock();
  const auto memory = drivers_->read(id).value;
  return memory ? std::optional(memory->free) : std::nullopt;
}

void Monitor::set_metadata(std::string_view device, std::string_view key, std::string_view value) {
  const auto lock = events_.lock();
  events_.set_metadata(events_.catalog().intern_device(device), key, value);
}

std::optional<std::string> Monitor::metadata(std::string_view device, std::string_view key) {
  const auto lock = events_.lock();
  const auto id = events_.catalog().find_device(device);
  return id ? std::optional<std::string>(events_.metadata(*id, key)) : std::nullopt;
}

std::uint64_t Monitor::change_mark() {
  const auto lock = events_.lock();
  return devices_.change_mark();
}

bool Monitor::take_counters_are_due() {
  const auto lock = events_.lock();
  return devices_.take_counters_are_due();
}

bool Monitor::take_counters(std::string_view device, const recorder::Counters& counters,
                            std::uint64_t change_mark) {
  auto lock = events_.lock();
  const DeviceId id = events_.catalog().intern_device(device);
  devices_.take_counters(id, counters, change_mark);
  const bool counted = devices_.uses_counters(id);
  warn_if_needed(lock);
  return counted;
}

void Monitor::use_counters(std::string_view device) {
  const auto lock = events_.lock();
  devices_.use_counters(events_.catalog().intern_device(device));
}

void Monitor::peak_counter_was_reset(std::string_view device) {
  const auto lock = events_.lock();
  devices_.peak_counter_was_reset(events_.catalog().intern_device(device));
}

ReleaseDecision Monitor::decide_release(std::string_view device, bool only_under_pressure,
                                        std::optional<std::uint64_t> free) {
  const auto lock = events_.lock();
  if (open_pools_ > 0)
    return {false, "a CUDA graph is being captured, or a private pool is in use"};
  if (!only_under_pressure) return {true, "asked to"};
  const DeviceId id = events_.catalog().intern_device(device);
  const DeviceState& state = events_.ledger().device(id);
  const auto total =
      parse_number<std::uint64_t>(events_.metadata(id, metadata::capacity).value_or(""));
  if (!free || !total) return {false, "the device's free memory is unknown"};
  return release_policies_[id].decide(*free, *total, [&] {
    // Without segments, all that is cached is taken to be releasable.
    if (state.segments.empty()) return saturating_sub(state.now.reserved, state.now.allocated);
    return releasable_bytes(events_.catalog(), events_.ledger().state(), id);
  });
}

Monitor::Inheritance Monitor::abandon() {
  ++last_serial;
  Inheritance inheritance{recordings_.abandon(), {{std::string(metadata::forked), "1"}}};
  for (const auto key :
       {metadata::program, metadata::rank, metadata::is_virtual, metadata::code_folders}) {
    if (const auto value = events_.metadata(DeviceId::process, key)) {
      inheritance.metadata.emplace_back(key, *value);
    }
  }
  return inheritance;
}

}  // namespace memgauge::monitor
