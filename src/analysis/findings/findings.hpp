#pragma once

#include <optional>
#include <vector>

#include "analysis/causes/causes.hpp"
#include "analysis/failure.hpp"
#include "analysis/findings/growth.hpp"
#include "analysis/process_view.hpp"
#include "model/replay_result.hpp"

// Each kind of finding has a file here, with its thresholds. docs/findings.md explains them.
namespace memgauge::analysis {

/// The findings of one process. They are not yet in order.
std::vector<Finding> examine_process(ProcessView& view, const ProcessReport& process);

/// The growth that a running process should be told of.
std::vector<Finding> examine_live(ProcessView& view);

// Verdicts on an out-of-memory death, in the order in which they are tried.
std::optional<Finding> diagnose_growth(ProcessView& view, const FatalOom& oom,
                                       const Growth& growth);
std::optional<Finding> diagnose_outside_memory(ProcessView& view, const FatalOom& oom);
std::optional<Finding> diagnose_fragmentation(ProcessView& view, const FatalOom& oom,
                                              const PeakReport& peak);
std::optional<Finding> diagnose_batch_spike(ProcessView& view, const FatalOom& oom,
                                            const std::vector<Growth>& growths);
Finding diagnose_too_large(ProcessView& view, const FatalOom& oom, const LiveMemory& live,
                           const PeakReport& peak);

/// Replaces a guess at the fix for fragmentation by what replays have shown.
void apply_replay_result(const ReplayResult& replayed, Finding& finding);

/// The least that AdamW's or any two-state optimizer's first step needs, if it has not yet ended.
std::optional<std::uint64_t> first_step_need(ProcessView& view, const FatalOom& oom,
                                             const PeakReport& peak);

/// `leak`, `host_leak` or `growing`.
std::optional<Finding> find_leak(ProcessView& view, const Growth& growth, bool is_running);
std::optional<Finding> find_gc_cycle(ProcessView& view, const Growth& growth);

std::optional<Finding> find_caught_oom(ProcessView& view, DeviceId device, bool died_here);
std::optional<Finding> find_alloc_retries(ProcessView& view, DeviceId device);
std::optional<Finding> find_wasteful_release(ProcessView& view);

/// The notes for a run that survived its peak.
std::vector<Finding> find_waste(ProcessView& view, const LiveMemory& peak,
                                const std::vector<Explanation>& causes);

/// Most of what grows came from a DataLoader.
bool is_of_batches(ProcessView& view, const Growth& growth);
/// The growth is only a DataLoader's queue that fills.
bool is_loaders_queue(ProcessView& view, const Growth& growth);
/// `has_grown` says that there is such growth on the device.
std::optional<Finding> find_prefetch(ProcessView& view, DeviceId device, bool has_grown);

/// Host memory that is not tensors.
std::optional<Finding> find_host_leak(ProcessView& view);
std::optional<Finding> find_pinned_rounding(ProcessView& view);
std::optional<Finding> find_refused_host_request(ProcessView& view, const ProcessReport& process);

}  // namespace memgauge::analysis
