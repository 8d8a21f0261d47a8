#include "probes/gpu_block_probe.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include <array>
#include "probes/late_attach.hpp"
#include "probes/report_call.hpp"
#include "probes/request_probe.hpp"

namespace memgauge::probes {
namespace {

using Action = TraceEntry::Action;

ReportUsage* real_report = nullptr;
ReportOom* real_report_oom = nullptr;
std::atomic<bool> tracing{false};
std::atomic<bool> gpu_in_use{false};
/// PyTorch numbers pools upwards, in one half of the id or the other.
std::atomic<std::uint64_t> highest_pool{0};

/// What the tracer learned of the call whose report is about to come.
struct alignas(64) Traced {
  std::uint64_t address = 0;
  std::uint64_t requested = 0;
  std::uint64_t stream = 0;
  PoolId pool;
  bool reusable = false;
};
/// By device. PyTorch holds that device's lock from the trace to the report.
constinit std::array<Traced, TorchDevice::most_indexes> traced{};

PoolId pool_of(const TraceEntry& entry) {
  // In versions without the field, the first half is a timestamp, far above any pool's number.
  const std::uint64_t highest = highest_pool.load(std::memory_order_relaxed);
  return highest > 0 && entry.pool.high <= highest ? entry.pool : PoolId{};
}

[[gnu::noinline]] void trace_rare(const TraceEntry& entry) {
  const auto device = TorchDevice::cuda(entry.device);
  switch (entry.action) {
    case Action::free_completed:
      notify_gpu(device, BecameReusable{device, entry.address});
      break;
    case Action::segment_alloc:
    case Action::segment_map:
      note_traced();
      notify_gpu(device, SegmentAdded{.device = device,
                                      .expandable = entry.action == Action::segment_map,
                                      .address = entry.address,
                                      .size = entry.size,
                                      .stream = entry.stream,
                                      .pool = pool_of(entry),
                                      .microseconds = take_driver_microseconds()});
      break;
    case Action::segment_free:
    case Action::segment_unmap:
      notify_gpu(device, SegmentRemoved{device, entry.address, entry.size});
      break;
    case Action::snapshot:
      mark_snapshot(device);
      break;
    case Action::oom:
      note_traced();
      notify_gpu(device, RanOut{device, entry.size, entry.stream, entry.address});
      break;
    default:
      break;
  }
}

void tracer(const TraceEntry& entry) {
  Traced& call = traced[TorchDevice::cuda(entry.device).unsigned_index()];
  if (entry.action == Action::alloc) {
    call = {entry.address, entry.size, entry.stream, pool_of(entry), false};
  } else if (entry.action == Action::free_requested) {
    call.address = entry.address;
    call.reusable = false;
  } else if (entry.action == Action::free_completed && call.address == entry.address) {
    call.reusable = true;
  } else {
    trace_rare(entry);
  }
}

void hooked_report(void* block, std::int64_t signed_size, std::size_t allocated,
                   std::size_t reserved, TorchDevice device) {
  Traced& call = traced[device.unsigned_index()];
  const std::uint64_t address = address_of(block);
  const bool known = call.address == address;
  if (known) call.address = 0;
  if (!gpu_in_use.load(std::memory_order_relaxed)) gpu_in_use = true;
  if (signed_size > 0) {
    // Filled in place: to copy fields that were stored a moment ago stalls the processor.
    Observation observation(std::in_place_type<Allocated>);
    auto& made = std::get<Allocated>(observation);
    made.device = device;
    made.address = address;
    made.requested = made.size = static_cast<std::uint64_t>(signed_size);
    made.totals = {allocated, reserved};
    made.totals_kind = known ? TotalsKind::must_match : TotalsKind::given;
    if (known) {
      made.requested = call.requested;
      made.stream = call.stream;
      made.pool = call.pool;
    }
    notify_gpu(device, observation);
  } else {
    Observation observation(std::in_place_type<Freed>);
    auto& freed = std::get<Freed>(observation);
    freed.device = device;
    freed.pending = known && !call.reusable;
    freed.address = address;
    freed.totals = {allocated, reserved};
    freed.totals_kind = known ? TotalsKind::must_match : TotalsKind::given;
    notify_gpu(device, observation);
  }
  real_report(block, signed_size, allocated, reserved, device);
}

void hooked_report_oom(std::int64_t size, std::size_t allocated, std::size_t reserved,
                       TorchDevice device) {
  if (!tracing) {
    notify_gpu(device, ReservedRead{device, reserved});
    notify_gpu(device, RanOut{device, static_cast<std::uint64_t>(size), 0, std::nullopt});
  }
  real_report_oom(size, allocated, reserved, device);
}

}  // namespace

bool attach_report_hooks(const ElfObject& allocator_library) {
  allocator_library.redirect(report_oom_symbol, hooked_report_oom, real_report_oom);
  // A forked child cannot use its parent's GPU, but may drop tensors that it inherited.
  ::pthread_atfork(nullptr, nullptr, [] {
    if (gpu_in_use) close_gpu_gate();
  });
  return allocator_library.redirect(report_usage_symbol, hooked_report, real_report);
}

void attach_tracer(const CudaAllocator& allocator) {
  if (!tracing.exchange(true)) allocator.trace(tracer);
}

void attach_tracer_in_use(const CudaAllocator& allocator) {
  close_gpu_gate();
  gpu_in_use = true;
  attach_tracer(allocator);
}

void remember_pool(PoolId pool) {
  const std::uint64_t number = std::max(pool.high, pool.low);
  for (auto highest = highest_pool.load();
       highest < number && !highest_pool.compare_exchange_weak(highest, number);) {
  }
}

}  // namespace memgauge::probes
