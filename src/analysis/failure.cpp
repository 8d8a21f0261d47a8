#include "analysis/failure.hpp"

#include <algorithm>

#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// With less than this free, a library's vague error is put down to it.
constexpr std::uint64_t little_free = 512 * mib;
/// On a small GPU that much free memory is not little, so it must also be under this share.
constexpr Fraction little_free_share{1, 16};
/// Requests count as larger than before by this much, since lengths always vary a little,
constexpr Fraction larger_by{1, 10};
/// and only if the excess could matter to the GPU.
constexpr Fraction larger_share_of_gpu{1, 200};

std::string describe_split(const FatalOom& oom, bool is_unified) {
  const FailedRequest& request = oom.request;
  std::uint64_t total = 0;
  std::string terms;
  const auto add = [&](std::optional<std::uint64_t> bytes, const char* name) {
    if (bytes.value_or(0) == 0) return;
    total += bytes.value_or(0);
    terms += (terms.empty() ? "" : " + ") + format_size(bytes.value_or(0)) + " " + name;
  };
  add(request.allocated, "in use");
  add(oom.cached(), "cached");
  if (request.context) {
    add(request.context, is_unified ? "host memory and context" : "outside PyTorch's allocator");
    add(request.other_processes,
        is_unified ? "other processes and cached files" : "other processes");
  } else {
    add(request.outside, is_unified ? "host memory, context and other processes"
                                    : "CUDA context, libraries and other processes");
  }
  add(request.device_free, "free");
  return request.outside ? format_size(total) + " = " + terms : terms;
}

void split_outside(FailedRequest& request, const ProcessView& view, DeviceId id) {
  const auto capacity = view.metadata(id).number<std::uint64_t>(metadata::capacity);
  if (!capacity || !request.device_free) return;
  const std::uint64_t outside = saturating_sub(*capacity, request.reserved + *request.device_free);
  request.outside = outside;
  const auto& reading = view.device(id).latest_read;
  if (!reading || !reading->read.own) return;
  request.context = std::min(outside, saturating_sub(*reading->read.own, reading->level.reserved));
  request.other_processes = outside - *request.context;
}

/// The device's latest failed request, if it ended a notebook's cell.
const Failure* failure_of_cell(const ProcessView& view, DeviceId device) {
  const std::optional<Failure>& failure = view.device(device).last_oom;
  return failure && failure->ended_cell != TextId::none ? &*failure : nullptr;
}

/// The state of the fullest GPU, for an error that came from CUDA itself or from a library.
FatalOom oom_outside_allocator(ProcessView& view) {
  FatalOom oom;
  for (const DeviceId id : view.used_devices()) {
    const std::uint64_t reserved = view.device(id).now.reserved;
    if (!is_accelerator(id) || reserved < oom.request.reserved) continue;
    oom.device = id;
    oom.request.reserved = reserved;
  }
  const DeviceState& device = view.device(oom.device);
  oom.request.allocated = device.now.allocated;
  oom.request.place.where = view.exception_line();
  oom.request.place.step = view.state().steps;
  if (device.latest_read) oom.request.device_free = device.latest_read->read.free;
  split_outside(oom.request, view, oom.device);
  return oom;
}

}  // namespace

std::optional<FailedRequest> describe_failure(ProcessView& view, DeviceId id) {
  const DeviceState& device = view.device(id);
  if (!device.last_oom) return std::nullopt;
  const Failure& failure = *device.last_oom;
  FailedRequest request;
  request.place = view.place_of(failure.moment);
  request.bytes = failure.size;
  request.allocated = failure.level.allocated;
  request.reserved = failure.level.reserved;
  request.device_free = failure.device_free;
  // Only the full hooks say. A reading of the driver at the same level is as good.
  if (const auto& reading = device.latest_read;
      !request.device_free && reading && reading->level.reserved == request.reserved) {
    request.device_free = reading->read.free;
  }
  if (device.segments_added > 0 || !device.segments.empty()) {
    request.largest_hole = failure.layout.largest_hole;
  }
  split_outside(request, view, id);
  return request;
}

std::uint64_t usable_capacity_at(const ProcessView& view, DeviceId device,
                                 const FailedRequest& request) {
  const std::uint64_t usable_capacity = request.reserved + request.device_free.value_or(0);
  const bool has_fraction =
      view.metadata(device).number<double>(metadata::memory_fraction).value_or(1) < 1;
  return has_fraction
             ? std::min(usable_capacity, view.usable_capacity(device).value_or(usable_capacity))
             : usable_capacity;
}

const Failure* fatal_failure(ProcessView& view, DeviceId device) {
  const std::optional<Failure>& failure = view.device(device).last_oom;
  if (!failure || failure->moment.step != view.state().steps) return nullptr;
  // It ended an earlier cell, and something else has ended this one.
  if (failure->ended_cell != TextId::none && !view.state().cells.empty() &&
      failure->ended_cell != view.state().cells.back().name)
    return nullptr;
  const MetadataReader metadata = view.metadata();
  // Only where the words may be a library's does the place have to tell.
  if (metadata.text(metadata::exception_is_oom) != "library" &&
      !metadata.has(metadata::exception_may_be_oom)) {
    return &*failure;
  }
  const auto failed = view.line_of(failure->moment.site);
  const auto raised = view.exception_line();
  const bool is_elsewhere =
      failed && raised && (failed->file != raised->file || failed->line != raised->line);
  return is_elsewhere && !metadata.has(metadata::exception_is_relayed) ? nullptr : &*failure;
}

bool ended_on_full_gpu(ProcessView& view) {
  const MetadataReader metadata = view.metadata();
  if (const auto source = metadata.text(metadata::exception_is_oom)) {
    // CUDA has the same words for page-locked host memory.
    return source != "library" || fatal_failure(view, DeviceId::pinned) == nullptr;
  }
  return metadata.has(metadata::exception_may_be_oom) &&
         std::ranges::any_of(view.used_devices(), [&view](DeviceId id) {
           const auto& reading = view.device(id).latest_read;
           return reading && reading->read.free <
                                 std::min(little_free, little_free_share.of(reading->read.total));
         });
}

std::uint64_t FatalOom::cached() const {
  return saturating_sub(request.reserved, request.allocated);
}

std::uint64_t FatalOom::missing_bytes() const {
  return saturating_sub(request.allocated + request.bytes, usable_capacity);
}

bool FatalOom::has_larger_requests() const {
  // An optimizer's requests go by the parameters, never by the batch.
  if (failure == nullptr || failure->round < 2 || site.phase == Phase::optimizer) return false;
  const OomLayout& layout = failure->layout;
  const std::uint64_t excess = saturating_sub(layout.requests_now, layout.requests_before);
  return excess >= larger_by.of(layout.requests_before) &&
         excess >= larger_share_of_gpu.of(usable_capacity);
}

std::optional<FatalOom> find_fatal_oom(ProcessView& view, const ProcessReport& process) {
  const bool has_died = process.outcome == Outcome::device_oom;
  FatalOom oom;
  for (const DeviceId id : view.used_devices()) {
    const Failure* const failure = has_died ? fatal_failure(view, id) : failure_of_cell(view, id);
    if (failure == nullptr || !is_accelerator(id)) continue;
    if (oom.failure != nullptr && oom.failure->moment.time > failure->moment.time) continue;
    oom = {id, failure, describe_failure(view, id).value_or(FailedRequest{})};
  }
  if (oom.failure == nullptr) {
    if (!has_died) return std::nullopt;
    oom = oom_outside_allocator(view);
    // A parent that passes its child's error on has no verdict of its own.
    if (oom.request.reserved == 0 && view.metadata().has(metadata::exception_is_relayed)) {
      return std::nullopt;
    }
  } else {
    oom.site = view.catalog()[oom.failure->moment.site];
  }
  oom.usable_capacity = usable_capacity_at(view, oom.device, oom.request);
  // Without hooks, a framework's own failure is seen only as its exception.
  const bool is_frameworks =
      is_accelerator(oom.device) && (view.metadata().text(metadata::exception_is_oom) == "torch" ||
                                     (view.metadata().text(metadata::exception_is_oom) == "1" &&
                                      process.exception == "OutOfMemoryError") ||
                                     !view.catalog()[oom.device].starts_with("cuda:"));
  oom.is_librarys = oom.failure == nullptr && !is_frameworks;
  return oom;
}

Finding new_verdict(ProcessView& view, const FatalOom& oom, Kind kind) {
  Finding finding = view.new_finding(kind, Severity::error, oom.device);
  const Place& place = oom.request.place;
  finding.where = place.where;
  finding.fail_step = place.step;
  std::string failed = oom.is_librarys ? "an allocation by CUDA or a library" : "an allocation";
  if (oom.failure != nullptr) {
    failed = format_size(oom.request.bytes);
    if (const auto module = view.module_of(oom.failure->moment.site)) failed += " for " + *module;
    if (place.stage) failed += " in " + *place.stage;
  }
  finding.evidence.push_back({"Failed", failed, place.where});
  if (std::string split = describe_split(oom, view.metadata(oom.device).has(metadata::unified));
      !split.empty()) {
    finding.evidence.push_back({"Capacity", std::move(split)});
  }
  if (oom.usable_capacity < oom.request.reserved + oom.request.device_free.value_or(0)) {
    finding.evidence.push_back(
        {"", "its memory fraction limits PyTorch to " + format_size(oom.usable_capacity)});
  }
  return finding;
}

}  // namespace memgauge::analysis
