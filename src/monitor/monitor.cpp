#include "monitor/monitor.hpp"

#include <algorithm>

#include "ledger/releasable.hpp"
#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "recorder/job.hpp"
#include "sensors/cuda_driver.hpp"
#include "sensors/process_memory.hpp"
#include "system/warning.hpp"

#include "system/system.hpp"

namespace memgauge::monitor {
namespace {

bool is_host_memory(std::string_view device) { return device == "cpu" || device == "host"; }

}  // namespace

Monitor::Monitor(const std::filesystem::path& proc)
    : proc_(proc), host_(events_, devices_, proc / "self") {
  set_metadata("", metadata::pid, std::to_string(system::process_id()));
  set_metadata("", metadata::parent_pid, std::to_string(system::parent_id()));
  set_metadata("", metadata::hostname, recorder::host_name());
}

void Monitor::observe(const probes::Observation& observation) {
  const Overloaded handle{[this](const probes::Noted& call) {
                            set_metadata(call.device ? call.device->name() : "", call.key,
                                         call.value);
                          },
                          [this](const probes::GpuStarted&) { identify_cuda_devices(); },
                          [this](const auto& call) {
                            if constexpr (std::is_void_v<decltype(tracker_.add(call))>) {
                              tracker_.add(call);
                            } else if (tracker_.add(call)) {
                              // With no lock of ours: from Python 3.13 the request may give up the
                              // GIL and wait for it, while the thread that has it waits for that
                              // lock.
                              InspectionScheduler::request_safe_point();
                            }
                          }};
  // Nearly every call is one of these two, and a visit costs a jump that is hard to predict.
  if (const auto* const made = std::get_if<probes::Allocated>(&observation)) return handle(*made);
  if (const auto* const freed = std::get_if<probes::Freed>(&observation)) return handle(*freed);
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

StageId Monitor::begin_stage(std::string_view name, const tracking::TaskStages& task) {
  events_.start_thread();
  host_.hold();
  host_.sample_now();
  const StageId stage = tracker_.begin_stage(name, task);
  if (stage == StageId::none) {
    host_.release();
    system::warn_once("stages", "over 1,024 stages are open at once; the newest are not measured");
  }
  return stage;
}

StageId Monitor::begin_stage_unless_inside(std::string_view name) {
  return tracker_.is_inside_stage(name) ? StageId::none : begin_stage(name);
}

StageId Monitor::begin_watch(bool with_host) {
  if (with_host) host_.sample_now();
  const StageId watch = tracker_.begin_watch();
  if (watch == StageId::none) return watch;
  if (with_host) {
    events_.start_thread();
    host_.hold();
  } else {
    const std::scoped_lock lock(events_);
    hostless_watches_.insert(watch);
  }
  return watch;
}

bool Monitor::samples_host(StageId stage) {
  const std::scoped_lock lock(events_);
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
  const std::scoped_lock lock(events_);
  return figures_of(stage);
}

StageResult Monitor::end_stage(StageId stage) {
  const bool with_host = samples_host(stage);
  if (with_host) host_.sample_now();
  std::unique_lock lock(events_);
  StageResult result = figures_of(stage);
  hostless_watches_.erase(stage);
  lock.unlock();
  if (tracker_.end_stage(stage) && with_host) host_.release();
  return result;
}

void Monitor::begin_cell(std::string_view name) {
  host_.sample_now();
  inspections_.begin_cell(name);
}

void Monitor::end_cell(std::string_view exception, bool ran_out) {
  host_.sample_now();
  tracker_.end_forward();
  inspections_.end_cell(exception, ran_out);
}

std::uint64_t Monitor::steps() {
  const std::scoped_lock lock(events_);
  return events_.ledger().state().steps;
}

Reading Monitor::read(std::string_view device) {
  Reading reading;
  if (device == "host") host_.sample_now();
  if (is_host_memory(device)) {
    if (const auto machine = sensors::read_machine_memory(proc_)) reading.total = machine->total;
  }
  const std::scoped_lock lock(events_);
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
  std::unique_lock lock(events_);
  const DeviceId id = events_.catalog().find_device(device).value_or(DeviceId::process);
  lock.unlock();
  const auto memory = drivers_->read(id).value;
  return memory ? std::optional(memory->free) : std::nullopt;
}

void Monitor::set_metadata(std::string_view device, std::string_view key, std::string_view value) {
  if (key == metadata::code_folders) tracker_.set_code_folders(value);
  const std::scoped_lock lock(events_);
  events_.set_metadata(events_.catalog().intern_device(device), key, value);
}

std::optional<std::string> Monitor::metadata(std::string_view device, std::string_view key) {
  const std::scoped_lock lock(events_);
  const auto id = events_.catalog().find_device(device);
  return id ? std::optional<std::string>(events_.metadata(*id, key)) : std::nullopt;
}

bool Monitor::take_counters(std::string_view device, const recorder::Counters& counters,
                            std::uint64_t change_mark) {
  const std::scoped_lock lock(events_);
  const DeviceId id = events_.catalog().intern_device(device);
  devices_.take_counters(id, counters, change_mark);
  return devices_.uses_counters(id);
}

void Monitor::use_counters(std::string_view device) {
  const std::scoped_lock lock(events_);
  devices_.use_counters(events_.catalog().intern_device(device));
}

void Monitor::peak_counter_was_reset(std::string_view device) {
  const std::scoped_lock lock(events_);
  devices_.peak_counter_was_reset(events_.catalog().intern_device(device));
}

ReleaseDecision Monitor::decide_release(std::string_view device, bool only_under_pressure,
                                        std::optional<std::uint64_t> free) {
  const std::scoped_lock lock(events_);
  if (events_.has_open_pool())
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

Monitor::Inheritance Monitor::abandon(bool is_new_program) {
  tracking::Tracker::abandon();
  Inheritance inheritance{recordings_.abandon(), {{std::string(metadata::forked), "1"}}};
  std::vector keys{metadata::program, metadata::rank, metadata::is_virtual, metadata::code_folders};
  if (is_new_program) {
    inheritance = {};
    keys.insert(keys.end(), {metadata::world_size, metadata::allocator_settings, "guessed.frames",
                             "guessed.dispatch_mode", "unmeasured.values"});
  }
  for (const auto key : keys) {
    if (const auto value = events_.metadata(DeviceId::process, key)) {
      inheritance.metadata.emplace_back(key, *value);
    }
  }
  return inheritance;
}

}  // namespace memgauge::monitor
