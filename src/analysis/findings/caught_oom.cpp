#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// In a row, at the end of a run.
constexpr std::uint64_t many_failures = 8;

}  // namespace

std::optional<Finding> find_caught_oom(ProcessView& view, DeviceId id, bool died_here) {
  const DeviceState& device = view.device(id);
  if (!device.last_oom) return std::nullopt;
  const bool ended_cell = device.last_oom->ended_cell != TextId::none;
  const std::uint64_t caught =
      saturating_sub(device.ooms, device.cells_ended + (died_here && !ended_cell ? 1 : 0));
  if (caught == 0) return std::nullopt;
  died_here |= ended_cell;
  Finding finding = view.new_finding(Kind::caught_oom, Severity::note, id);
  finding.summary =
      counted(caught, "out-of-memory error") + " on " + finding.device +
      (caught == 1 ? " was" : " were") +
      (died_here ? " caught earlier, by the program or inside PyTorch, and did not end the run"
                 : " caught, and the program went on");
  finding.advice =
      "none is needed if the program expects them, though each one empties PyTorch's cache";
  if (died_here) return finding;
  if (const Failure& last = *device.last_oom; last.moment.step == view.state().steps &&
                                              last.moment.step > 0 &&
                                              last.repeats + 1 >= many_failures) {
    finding.severity = Severity::warning;
    finding.fail_step = last.moment.step;
    finding.summary = counted(last.repeats + 1, "out-of-memory error") + " on " + finding.device +
                      " were caught, and no step completed after them";
    finding.advice =
        "do not skip the batches that fail: the GPU is staying full, so find what holds its memory";
  }
  finding.where = view.line_of(device.last_oom->moment.site);
  finding.evidence.push_back({"Last",
                              format_size(device.last_oom->size) + " after " +
                                  counted(device.last_oom->moment.step, "step"),
                              finding.where});
  return finding;
}

}  // namespace memgauge::analysis
