#pragma once

#include <cstdint>
#include <optional>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

/// The device's latest failed request.
std::optional<FailedRequest> describe_failure(ProcessView& view, DeviceId device);

/// What the allocator could have had in all, when that request failed.
std::uint64_t usable_capacity_at(const ProcessView& view, DeviceId device,
                                 const FailedRequest& request);

/// The device's latest failed request, unless the program is seen to have got past it.
const Failure* fatal_failure(ProcessView& view, DeviceId device);

/// The exception that ended the process came from a GPU that had no room.
bool ended_on_full_gpu(ProcessView& view);

/// The out-of-memory error that ended a process, or the last that ended a notebook's cell.
struct FatalOom {
  DeviceId device{};
  /// Empty if no hook saw the request.
  const Failure* failure = nullptr;
  FailedRequest request;
  /// What PyTorch could have had in all.
  std::uint64_t usable_capacity = 0;
  Site site{};
  /// The request bypassed the framework's allocator.
  bool is_librarys = false;

  [[nodiscard]] std::uint64_t cached() const;
  /// How much the request exceeds all that was not in use.
  [[nodiscard]] std::uint64_t missing_bytes() const;
  /// Requests were much larger than the same lines had made before.
  [[nodiscard]] bool has_larger_requests() const;
};

std::optional<FatalOom> find_fatal_oom(ProcessView& view, const ProcessReport& process);

/// An error that has the failed request and the split of the capacity as its first evidence.
Finding new_verdict(ProcessView& view, const FatalOom& oom, Kind kind);

}  // namespace memgauge::analysis
