#pragma once

#include <optional>
#include <vector>

#include "analysis/failure.hpp"
#include "analysis/findings/growth.hpp"
#include "analysis/inquest.hpp"
#include "model/cure.hpp"

// Each kind of finding has a file here, with its thresholds. docs/findings.md explains them.
namespace memgauge::analysis {

/// All that one process's books show. They are not yet in order.
std::vector<Finding> examine_process(Inquest& inquest, const ProcessReport& process);

/// The growth that a running process should be told of.
std::vector<Finding> examine_live(Inquest& inquest);

// Verdicts on an out-of-memory death, in the order in which they are tried.
std::optional<Finding> blame_growth(Inquest& inquest, const Death& death, const Growth& growth);
std::optional<Finding> blame_outsiders(Inquest& inquest, const Death& death);
std::optional<Finding> blame_fragmentation(Inquest& inquest, const Death& death,
                                           const PeakReport& peak);
std::optional<Finding> blame_batch(Inquest& inquest, const Death& death,
                                   const std::vector<Growth>& growths);
Finding blame_size(Inquest& inquest, const Death& death, const PeakReport& peak);

/// Replaces a guess at the fix for fragmentation by what replays have shown.
void apply_cure(const Cure& cure, Finding& finding);

/// The least that AdamW's or any two-state optimizer's first step needs, if it has not yet ended.
std::optional<std::uint64_t> first_step_need(Inquest& inquest, const Death& death,
                                             const PeakReport& peak);

/// `leak`, `host_leak` or `growing`.
std::optional<Finding> find_leak(Inquest& inquest, const Growth& growth, bool is_running);
std::optional<Finding> find_gc_cycle(Inquest& inquest, const Growth& growth);

std::optional<Finding> find_caught_oom(Inquest& inquest, DeviceId device, bool died_here);
std::optional<Finding> find_alloc_retries(Inquest& inquest, DeviceId device);
std::optional<Finding> find_wasteful_release(Inquest& inquest);

/// Host memory that is not tensors.
std::optional<Finding> find_host_leak(Inquest& inquest);
std::optional<Finding> find_pinned_rounding(Inquest& inquest);
std::optional<Finding> find_refused_host_request(Inquest& inquest, const ProcessReport& process);

}  // namespace memgauge::analysis
