#include "analysis/findings/findings.hpp"

#include <algorithm>

#include "analysis/peak.hpp"

namespace memgauge::analysis {
namespace {

void add(std::vector<Finding>& findings, std::optional<Finding> finding) {
  if (finding) findings.push_back(std::move(*finding));
}

void add_growths(std::vector<Finding>& findings, ProcessView& view,
                 const std::vector<Growth>& growths, bool is_running) {
  for (const Growth& growth : growths) {
    add(findings, growth.kind == GrowthKind::garbage ? find_gc_cycle(view, growth)
                                                     : find_leak(view, growth, is_running));
  }
}

/// Takes the growth that is to blame, if any is, out of `growths`.
Finding explain_fatal_oom(ProcessView& view, const FatalOom& oom, std::vector<Growth>& growths) {
  for (auto growth = growths.begin(); growth != growths.end(); ++growth) {
    if (auto finding = diagnose_growth(view, oom, *growth)) {
      growths.erase(growth);
      return std::move(*finding);
    }
  }
  const PeakReport peak = describe_peak(view, oom.device);
  auto finding = diagnose_outside_memory(view, oom);
  if (!finding) finding = diagnose_fragmentation(view, oom, peak);
  if (!finding) finding = diagnose_batch_spike(view, oom, growths);
  return finding ? std::move(*finding) : diagnose_too_large(view, oom, peak);
}

}  // namespace

std::vector<Finding> examine_process(ProcessView& view, const ProcessReport& process) {
  std::vector<Finding> findings;
  const std::optional<FatalOom> oom = find_fatal_oom(view, process);
  if (oom && !is_accelerator(oom->device)) add(findings, diagnose_outside_memory(view, *oom));
  const std::optional<Finding> refusal = find_refused_host_request(view, process);
  for (const DeviceId device : view.used_devices()) {
    std::vector<Growth> growths = measure_growth(view, device);
    const bool died_here = oom && oom->device == device;
    if (died_here) {
      Finding& verdict = findings.emplace_back(explain_fatal_oom(view, *oom, growths));
      // A setting can only win back cached memory, and these verdicts say that too little was.
      if (verdict.kind != Kind::fragmentation && oom->failure != nullptr)
        verdict.replay = Replay::no_cure;
    }
    add_growths(findings, view, growths, process.outcome == Outcome::running);
    const bool was_refused = refusal && refusal->device == view.catalog()[device];
    add(findings, find_caught_oom(view, device, died_here ? oom->failure != nullptr : was_refused));
    if (!died_here) add(findings, find_alloc_retries(view, device));
  }
  add(findings, refusal);
  add(findings, find_wasteful_release(view));
  add(findings, find_host_leak(view));
  add(findings, find_pinned_rounding(view));
  return findings;
}

std::vector<Finding> examine_live(ProcessView& view) {
  std::vector<Finding> findings;
  for (const DeviceId device : view.used_devices()) {
    add_growths(findings, view, measure_growth(view, device), /*is_running=*/true);
  }
  add(findings, find_host_leak(view));
  std::erase_if(findings,
                [](const Finding& finding) { return finding.severity == Severity::note; });
  return findings;
}

}  // namespace memgauge::analysis
