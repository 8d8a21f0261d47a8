#include <algorithm>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Rises before growth is called a leak, and how few will do if it is `large_share`.
constexpr std::uint64_t fewest_rises = 16;
constexpr std::uint64_t fewest_large_rises = 8;
/// A gain that matters whatever the peak.
constexpr std::uint64_t large_gain = 32 * mib;
/// Shares of the peak. A gain below `large_gain` is noise unless it is the first, and the second is
/// too much for warm-up.
constexpr Fraction noticeable_share{1, 10};
constexpr Fraction large_share{1, 4};
/// A loop without steps may mean to collect this much of the peak, or of what is left.
constexpr Fraction loop_results_share{1, 3};
/// Of its gain. A loop whose results are mostly freed again has done no harm.
constexpr Fraction least_kept_share{1, 2};
/// What has been given back this often is part of the job's routine.
constexpr std::uint64_t falls_of_routine = 3;
/// Growth that is given back in most steps belongs to the step.
constexpr Fraction falls_per_step_of_inner_loop{1, 2};
/// Of the GPU: as much unused cache points to fragmentation instead.
constexpr Fraction large_cache_share{1, 8};
/// Growth explains a failure if it is this much of the GPU, and of the bytes that were missing.
constexpr Fraction fatal_share{1, 5};
constexpr Fraction fatal_share_of_missing{1, 2};

bool holds_through(const Growth& growth, event::Hold how) {
  return growth.holder && growth.holder->how == how;
}

/// The most that the growth can come to, if its container has a limit.
std::optional<std::uint64_t> bound_of(const Growth& growth) {
  const auto& holder = growth.holder;
  if (!holder || !holder->most_items || holder->items == 0) return std::nullopt;
  return holder->bytes / holder->items * *holder->most_items;
}

std::string advice_for(const ProcessView& view, const Growth& growth) {
  const std::string holder =
      growth.holder ? "`" + view.catalog()[growth.holder->name] + "`" : "its holder";
  if (holds_through(growth, event::Hold::graphs)) {
    return "call .detach() or .item() on what you add to " + holder +
           (growth.per_iteration ? ", or run the loop under torch.no_grad()" : "");
  }
  if (holds_through(growth, event::Hold::views)) {
    return "call .clone() on each slice that you add to " + holder +
           ": a view keeps its whole tensor alive";
  }
  if (bound_of(growth)) return "lower the maxlen of " + holder + ", or keep its items on the CPU";
  if (!growth.holder)
    return "find what keeps the tensors that are made at the line above, and delete them";
  return "keep less in " + holder + ": drop old items, or reduce each one first" +
         (is_accelerator(growth.device) ? ", or move it to the CPU" : "");
}

std::string subject_of(const ProcessView& view, const Growth& growth) {
  if (is_accelerator(growth.device)) return view.catalog()[growth.device] + " grows ";
  return growth.device == DeviceId::cpu ? "CPU tensors grow " : "pinned memory grows ";
}

void add_trend(const Growth& growth, Finding& finding) {
  finding.evidence.push_back(
      {"Trend", counted(growth.rises, "increase") + ", " + format_size(growth.gained) +
                    (growth.slows ? " in all, ever more slowly" : " in all, and still rising")});
}

void add_deadline(const ProcessView& view, const Growth& growth, Finding& finding) {
  if (const auto& failure = view.device(growth.device).last_oom;
      failure && failure->moment.step == view.state().steps && failure->moment.step > 0) {
    finding.fail_step = failure->moment.step;
    return;
  }
  const auto usable_capacity = view.usable_capacity(growth.device);
  if (!usable_capacity || growth.allocated_rate == 0) return;
  const std::uint64_t left =
      saturating_sub(*usable_capacity, view.device(growth.device).peak.allocated) /
      growth.allocated_rate;
  if (!growth.per_iteration) finding.predicted_fail_step = view.state().steps + left;
  // Only the host's curve is read between steps.
  if (const auto pace = growth.per_iteration ? view.seconds_per(&Sample::round, DeviceId::host)
                                             : view.seconds_per(&Sample::step, growth.device)) {
    finding.seconds_left = *pace * static_cast<double>(left);
  }
  finding.evidence.push_back(
      {"Forecast", "out of memory " +
                       (growth.per_iteration ? "after " + counted(left, "more iteration")
                                             : "near step " + grouped(view.state().steps + left)) +
                       " (estimate)"});
}

bool is_in_finished_cell(const Growth& growth) {
  const CellRun* const cell = growth.stretch.cell;
  return cell != nullptr && cell->end && cell->end->exception == TextId::none;
}

/// A loop that builds a graph for a backward pass still to come, as an unrolled recurrence does.
bool is_part_of_step(const ProcessView& view, const Growth& growth) {
  if (!growth.per_iteration || growth.kind == GrowthKind::garbage) return false;
  const bool may_be_first_step = view.state().steps == 0 &&
                                 !view.metadata().has(metadata::trained_before) &&
                                 !is_in_finished_cell(growth);
  // With `create_graph`, backward passes add to the graph too.
  const bool builds_graph =
      growth.has_gradients || (may_be_first_step && holds_through(growth, event::Hold::graphs));
  if (!builds_graph) return growth.falls >= falls_of_routine;
  return growth.falls > 0 || (may_be_first_step && view.metadata().has(metadata::trains));
}

bool is_leak(const ProcessView& view, const Growth& growth, bool is_running) {
  if (growth.slows || is_part_of_step(view, growth)) return false;
  const std::uint64_t peak = growth.stretch.peak;
  const bool is_large = growth.gained >= large_share.of(peak);
  if (growth.rises < (is_large ? fewest_large_rises : fewest_rises)) return false;
  if (growth.kind == GrowthKind::by_step)
    return growth.gained >= std::min(large_gain, noticeable_share.of(peak));
  if (growth.gained < large_gain) return false;
  // Collecting a loop's results is often the loop's purpose.
  const auto usable_capacity = view.usable_capacity(growth.device);
  const bool is_cells_result = is_in_finished_cell(growth) &&
                               !holds_through(growth, event::Hold::graphs) &&
                               !holds_through(growth, event::Hold::views);
  if (is_cells_result ||
      (is_running && (growth.stretch.cell == nullptr || !growth.stretch.cell->end)))
    return usable_capacity &&
           growth.gained >= loop_results_share.of(saturating_sub(*usable_capacity, peak));
  if (!growth.piles_up || growth.falls > 0 || growth.gained < loop_results_share.of(peak))
    return false;
  return !growth.stretch.has_steps || growth.kept >= least_kept_share.of(growth.gained) ||
         holds_through(growth, event::Hold::graphs);
}

std::optional<Finding> note_passing_growth(ProcessView& view, const Growth& growth) {
  if (growth.gained < std::max(large_gain, large_share.of(growth.stretch.peak))) {
    return std::nullopt;
  }
  // A loop inside a step, such as an unrolled recurrence, builds its graph to use it.
  if (growth.kind == GrowthKind::recurring &&
      growth.falls >= falls_per_step_of_inner_loop.of(view.state().steps) &&
      view.state().steps > 0) {
    return std::nullopt;
  }
  Finding finding = view.new_finding(Kind::growing, Severity::note, growth.device);
  describe_growth(view, growth, finding);
  if (growth.kind == GrowthKind::larger_steps) {
    finding.summary = "each step needs more of " + finding.device + " than the one before";
    finding.advice = "run the largest batch first, so that a failure comes at once";
  } else {
    finding.summary = format_size(growth.gained) + " builds up on " + finding.device +
                      " and is released again, " + how_often(growth.falls) + " so far";
    finding.advice = advice_for(view, growth);
  }
  return finding;
}

}  // namespace

std::optional<Finding> find_leak(ProcessView& view, const Growth& growth, bool is_running) {
  if (growth.kind == GrowthKind::recurring || growth.kind == GrowthKind::larger_steps) {
    return note_passing_growth(view, growth);
  }
  const auto bound = bound_of(growth);
  const bool leaks = !bound && is_leak(view, growth, is_running);
  if (!leaks && (!growth.piles_up || is_part_of_step(view, growth))) return std::nullopt;
  const Kind kind = is_accelerator(growth.device) ? Kind::leak : Kind::host_leak;
  Finding finding = view.new_finding(leaks ? kind : Kind::growing,
                                     leaks ? Severity::warning : Severity::note, growth.device);
  finding.summary = subject_of(view, growth) + format_rate(growth);
  finding.advice = advice_for(view, growth);
  add_trend(growth, finding);
  bool may_run_out = !growth.slows;
  if (bound) {
    const std::uint64_t others =
        saturating_sub(view.device(growth.device).peak.allocated, growth.gained);
    may_run_out = others + *bound > view.usable_capacity(growth.device).value_or(UINT64_MAX);
    finding.summary +=
        ", up to " + format_size(*bound) + (may_run_out ? ", which will not fit" : "");
    if (may_run_out) finding.severity = Severity::warning;
  } else if (!leaks) {
    finding.summary += growth.per_iteration ? ", to " + format_size(growth.gained)
                                            : "; too early to tell whether it will level off";
  }
  // A loop that has ended has no more iterations.
  if (growth.per_iteration && is_in_finished_cell(growth)) may_run_out = false;
  if (may_run_out) add_deadline(view, growth, finding);
  describe_growth(view, growth, finding);
  return finding;
}

std::optional<Finding> diagnose_growth(ProcessView& view, const FatalOom& oom,
                                       const Growth& growth) {
  if (growth.kind == GrowthKind::larger_steps) return std::nullopt;
  // A notebook goes on after a failure, and what grows then did not cause it.
  const CellRun* const cell = growth.stretch.cell;
  if (cell != nullptr && oom.failure != nullptr && cell->began > oom.failure->moment.time)
    return std::nullopt;
  if (growth.was_freed() && (oom.failure == nullptr || oom.failure->ended_cell != cell->name))
    return std::nullopt;
  const bool is_garbage = growth.kind == GrowthKind::garbage;
  if (is_part_of_step(view, growth)) return std::nullopt;
  // A buffer that is still filling would end the job soon, whatever ended it now.
  if (const auto bound = bound_of(growth);
      bound && saturating_sub(view.device(oom.device).peak.allocated, growth.gained) + *bound >
                   oom.usable_capacity) {
    Finding finding = new_verdict(view, oom, Kind::leak);
    finding.summary = subject_of(view, growth) + format_rate(growth) + ", up to " +
                      format_size(*bound) + ", which does not fit";
    finding.advice = advice_for(view, growth);
    describe_growth(view, growth, finding);
    return finding;
  }
  // A short loop is a poor suspect beside a large cache that could not be used.
  if (growth.kind == GrowthKind::by_iteration && growth.rises < fewest_rises &&
      oom.missing_bytes() == 0 && oom.cached() >= large_cache_share.of(oom.usable_capacity)) {
    return std::nullopt;
  }
  const bool is_rising =
      growth.kind == GrowthKind::by_step || growth.kind == GrowthKind::by_iteration;
  const std::uint64_t gained = is_rising ? growth.gained : growth.kept;
  // Small growth is the cause only if all else is as it was in steps that passed. Were it so, the
  // request would have fitted without the growth.
  const bool only_change = growth.kind == GrowthKind::by_step && !oom.has_larger_requests() &&
                           gained >= oom.missing_bytes();
  if (gained < fatal_share_of_missing.of(oom.missing_bytes()) ||
      (gained < fatal_share.of(oom.usable_capacity) && !only_change)) {
    return std::nullopt;
  }
  Finding finding = new_verdict(view, oom, is_garbage ? Kind::gc_cycle : Kind::leak);
  const std::optional<SourceLine> failed_at = std::exchange(finding.where, std::nullopt);
  const auto cycle = is_garbage ? find_gc_cycle(view, growth) : std::nullopt;
  finding.summary = cycle ? cycle->summary
                          : finding.device + " grew " + format_rate(growth) + ", " +
                                format_size(gained) + " in all";
  finding.advice = cycle ? cycle->advice : advice_for(view, growth);
  describe_growth(view, growth, finding);
  if (!finding.where) finding.where = failed_at;
  return finding;
}

}  // namespace memgauge::analysis
