#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// An inner loop is the cause only if it built up this much of the GPU.
constexpr Fraction least_loop_share{1, 5};

/// Each cell of a notebook begins a round, but calls from two cells are not batches of one loop.
bool has_larger_batch(const ProcessView& view, const FatalOom& oom) {
  if (!oom.has_larger_requests()) return false;
  const std::vector<CellRun>& cells = view.state().cells;
  const auto cell =
      std::ranges::find(cells.rbegin(), cells.rend(), oom.failure->ended_cell, &CellRun::name);
  return cell == cells.rend() || oom.failure->round >= cell->first_round + 2;
}

void compare_with_earlier_steps(const ProcessView& view, const FatalOom& oom, Finding& finding) {
  const Curve& curve = view.device(oom.device).curve;
  if (view.state().steps == 0 || curve.samples.empty()) return;
  const std::uint64_t highest = std::ranges::max(curve.samples, {}, &Sample::high).high;
  finding.evidence.push_back({"Before", counted(view.state().steps, "step") +
                                            " peaked at no more than " + format_size(highest) +
                                            ", and the last left " + format_size(curve.latest) +
                                            " in use, so this is not a leak"});
}

}  // namespace

std::optional<Finding> diagnose_batch_spike(ProcessView& view, const FatalOom& oom,
                                            const std::vector<Growth>& growths) {
  const bool ran_longer = std::ranges::any_of(growths, [&oom](const Growth& growth) {
    return growth.kind == GrowthKind::by_iteration && growth.falls > 0 &&
           growth.gained > least_loop_share.of(oom.usable_capacity);
  });
  const bool steps_grow = std::ranges::count(growths, GrowthKind::larger_steps, &Growth::kind) > 0;
  const bool is_larger = has_larger_batch(view, oom);
  if (!is_larger && !ran_longer && !steps_grow) return std::nullopt;
  Finding finding = new_verdict(view, oom, Kind::batch_spike);
  if (is_larger) {
    const OomLayout& layout = oom.failure->layout;
    finding.summary = "one batch's tensors were " +
                      times(layout.requests_now, layout.requests_before) +
                      " as large as any before";
  } else {
    finding.summary = ran_longer ? "one step's inner loop ran longer than any before"
                                 : "batches grew from step to step until one did not fit";
  }
  finding.advice = "cap the size of a batch: truncate long samples, or batch by total length";
  compare_with_earlier_steps(view, oom, finding);
  return finding;
}

}  // namespace memgauge::analysis
