#include "analysis/findings/growth.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_gain = 8 * mib;
/// A rise that no site accounts for needs more evidence.
constexpr std::uint64_t smallest_unplaced_gain = 32 * mib;
constexpr std::uint64_t fewest_unplaced_steps = 20;
/// A rise to about the height of one that was given back is the same thing again.
constexpr Fraction recurring_height{5, 4};
/// Growth has ended after a pause of this many steps, plus so many times its longest pause.
constexpr std::uint64_t idle_steps_allowed = 2;
constexpr std::uint64_t longest_pause_factor = 2;
/// The same in iterations, plus a share of its length, since a loop's tail often keeps nothing.
constexpr std::uint64_t idle_rounds_allowed = 8;
constexpr Fraction idle_share_allowed{1, 2};
/// Of the rise in what is kept. `torch.cat` needs 1, and the rest is a margin.
constexpr Fraction working_set_excess{5, 4};
/// A site with less of the growth does not decide how often it rises.
constexpr Fraction least_share_to_set_pace{1, 8};
/// Growth slows if its latest pauses are this many times its average one.
constexpr Fraction slowing_factor{5, 2};
/// A holder with less of the growth would send the user to the wrong variable.
constexpr Fraction least_holder_share{1, 5};
/// A rise is not explained by sites that levelled off, if it is this many times theirs.
constexpr std::uint64_t unplaced_factor = 2;
/// Of the gain. The rest may be offset by memory that is freed elsewhere.
constexpr Fraction least_floor_rise{1, 3};

/// A site's growth run with its last round counted, unless that round let go: a function that has
/// returned has still leaked.
GrowthRun growth_run_of(const SiteBytes& site) {
  GrowthRun run = site.trend.run;
  const SiteSample last = site.trend.mark(site.live);
  if (run.is_new_high(last)) run.see(last);
  return run;
}

bool is_by_step(const GrowthRun& run) { return run.rising_steps >= GrowthRun::shortest; }

bool piles_up(const GrowthRun& run) { return run.highest.blocks >= run.first.blocks + 2; }

Stretch whole_run(const ProcessView& view, DeviceId device) {
  const LedgerState& state = view.state();
  return {nullptr, state.steps, state.rounds, view.device(device).peak.allocated, state.steps > 0};
}

Stretch stretch_of(const ProcessView& view, DeviceId device, const GrowthRun& run) {
  const LedgerState& state = view.state();
  Stretch stretch = whole_run(view, device);
  const auto cell = std::ranges::find_if(state.cells, [&run](const CellRun& each) {
    return each.first_round <= run.highest.round &&
           (!each.end || run.highest.round <= each.last_round);
  });
  if (cell == state.cells.end()) return stretch;
  stretch.cell = &*cell;
  stretch.is_past = &*cell != &state.cells.back();
  if (cell->end) {
    stretch.steps = cell->last_step;
    stretch.rounds = cell->last_round;
    if (cell->spans.contains(device)) stretch.peak = cell->spans.at(device).peak.allocated;
  }
  stretch.has_steps = stretch.steps > cell->first_step;
  return stretch;
}

/// Running a cell again frees what its last run collected. That is not the job's routine.
void discount_reruns(const LedgerState& state, const Stretch& stretch, GrowthRun& run) {
  if (stretch.cell == nullptr || stretch.has_steps) return;
  // Each run has a new number, so any earlier cell with a loop may have been this one.
  const auto reruns = std::ranges::count_if(state.cells, [&](const CellRun& each) {
    return &each < stretch.cell && each.last_round >= each.first_round + GrowthRun::shortest;
  });
  if (std::cmp_less_equal(run.falls, reruns)) run.falls = run.highest_fallen = 0;
}

std::optional<GrowthKind> kind_of(const LedgerState& state, SiteId id, const GrowthRun& run,
                                  const Stretch& stretch) {
  const SiteTrend& trend = state.sites[index_of(id)].trend;
  const auto holder = state.holders.find(id);
  const bool in_cycle = holder != state.holders.end() && holder->second.how == event::Hold::cycle;
  const std::uint64_t gain = run.highest.requested - run.first.requested;
  const bool is_rising = run.highs >= GrowthRun::shortest;
  if ((is_rising || run.falls > 0) && (in_cycle || is_most_of(trend.collected, gain))) {
    return GrowthKind::garbage;
  }
  if (run.falls > 0 && run.highest.requested <= recurring_height.of(run.highest_fallen)) {
    return GrowthKind::recurring;
  }
  // What a loop has collected before some training is taken for its data, unless it has graphs.
  const bool has_graphs =
      holder != state.holders.end() && holder->second.how == event::Hold::graphs;
  const std::uint64_t idle_steps =
      saturating_sub(is_by_step(run) || has_graphs ? stretch.steps : state.steps, run.highest.step);
  if (!is_rising ||
      idle_steps >
          (is_by_step(run) ? idle_steps_allowed + (longest_pause_factor * run.longest_wait) : 0)) {
    return std::nullopt;
  }
  if (is_by_step(run)) return GrowthKind::by_step;
  const std::uint64_t idle_rounds = saturating_sub(stretch.rounds, run.highest.round);
  if (idle_rounds >
      idle_rounds_allowed + idle_share_allowed.of(run.highest.round - run.first.round))
    return std::nullopt;
  return GrowthKind::by_iteration;
}

/// A tensor that `torch.cat` extends needs room for one more copy of itself while a step runs.
/// Batches that grow need much more than that.
bool working_set_grows(const Curve& curve, const GrowthRun& run) {
  const auto working_set = [&curve](std::uint64_t step) {
    const auto at = std::ranges::find_if(
        curve.samples, [step](const Sample& sample) { return sample.step > step; });
    const Sample& sample = at == curve.samples.end() ? curve.samples.back() : *at;
    return std::pair(sample.low, saturating_sub(sample.high, sample.low));
  };
  if (curve.samples.empty()) return false;
  const auto [early_floor, early_work] = working_set((run.first.step + run.highest.step) / 2);
  const auto [late_floor, late_work] = working_set(run.highest.step);
  return saturating_sub(late_work, early_work) >
         working_set_excess.of(saturating_sub(late_floor, early_floor));
}

void add_site(Growth& growth, SiteId id, const SiteBytes& site, const GrowthRun& run,
              std::uint64_t steps) {
  const bool is_rising =
      growth.kind == GrowthKind::by_step || growth.kind == GrowthKind::by_iteration;
  std::uint64_t gained = saturating_sub(run.highest.size, run.first.size);
  if (!is_rising) gained = std::max(gained, run.highest_fallen);
  growth.sites.emplace_back(id, gained);
  growth.gained += gained;
  growth.kept += std::min(site.live, gained);
  growth.falls = std::max(growth.falls, run.falls);
  growth.piles_up |= piles_up(run);
  if (run.highs < 2) return;
  const bool by_step =
      is_by_step(run) || (growth.kind == GrowthKind::garbage && steps > 1 && run.rising_steps > 1);
  const std::uint64_t length =
      std::max<std::uint64_t>(by_step ? run.highest.step - run.first.step : run.highs - 1, 1);
  growth.requested_rate += (run.highest.requested - run.first.requested) / length;
  growth.allocated_rate += saturating_sub(run.highest.size, run.first.size) / length;
  const std::uint64_t rises = by_step ? run.rising_steps : run.highs;
  if (gained >= least_share_to_set_pace.of(growth.gained) && rises > growth.rises) {
    growth.rises = rises;
    growth.per_iteration = !by_step;
    const std::uint64_t idle = saturating_sub(steps, run.highest.step + 1);
    const std::uint64_t wait = std::max(run.recent_wait, run.average_with(idle));
    growth.slows = by_step && wait * (rises - 1) > slowing_factor.of(GrowthRun::wait_unit * length);
  }
}

std::optional<event::Held> main_holder(const ProcessView& view, const Growth& growth) {
  std::map<std::string_view, std::pair<std::uint64_t, event::Held>> by_name;
  for (const auto& [site, gained] : growth.sites) {
    const auto held = view.state().holders.find(site);
    if (held == view.state().holders.end()) continue;
    auto& [bytes, holder] = by_name[view.catalog()[held->second.name]];
    if (bytes == 0 || held->second.bytes > holder.bytes) holder = held->second;
    bytes += gained;
  }
  const auto most = std::ranges::max_element(by_name, {}, [](auto& at) { return at.second.first; });
  if (most == by_name.end() || most->second.first < least_holder_share.of(growth.gained))
    return std::nullopt;
  return most->second.second;
}

/// For a device that has only counters, or whose sites differ from step to step.
std::optional<Growth> unplaced_growth(const ProcessView& view, DeviceId device,
                                      std::uint64_t placed) {
  const LedgerState& state = view.state();
  if (state.steps < fewest_unplaced_steps) return std::nullopt;
  const auto baseline = steady_rise(view.device(device).curve, &Sample::step, 0, state.steps);
  if (!baseline || baseline->gain() < std::max(smallest_unplaced_gain, unplaced_factor * placed))
    return std::nullopt;
  Growth growth;
  growth.device = device;
  growth.stretch = whole_run(view, device);
  std::uint64_t listed = 0;
  growth.requested_rate = growth.allocated_rate = baseline->rate();
  growth.rises = baseline->length;
  growth.piles_up = true;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const std::uint64_t bytes = bytes_at_peak(state, state.sites[i]);
    const GrowthRun& run = state.sites[i].trend.run;
    const std::uint64_t since = run.highs > 0 ? run.first.step : state.sites[i].trend.step;
    if (state.sites[i].device == device && bytes > 0 && since > 1) {
      growth.sites.emplace_back(static_cast<SiteId>(i), bytes);
      listed += bytes;
    }
  }
  growth.gained = growth.kept = std::max(listed, baseline->gain());
  return growth;
}

/// Memory that only moves from one container to another is no growth.
bool floor_has_risen(const Curve& curve, const Growth& growth) {
  const std::uint64_t steps = growth.stretch.steps;
  const std::uint64_t length = growth.gained / std::max<std::uint64_t>(growth.allocated_rate, 1);
  const std::uint64_t before = value_at(curve, &Sample::step, saturating_sub(steps, length));
  const std::uint64_t after =
      growth.stretch.is_past ? value_at(curve, &Sample::step, steps) : curve.latest;
  return saturating_sub(after, before) >= least_floor_rise.of(growth.gained);
}

std::string describe_hold(const event::Held& held, const std::string& name) {
  using event::Hold;
  if (held.how == Hold::cycle) return "the reference cycle " + name;
  std::string text = "`" + name + "`";
  if (held.how == Hold::graphs) return text + ", which keeps autograd graphs alive";
  if (held.how == Hold::views) return text + ", whose slices keep the whole tensors alive";
  return held.most_items ? text + ", which holds at most " + counted(*held.most_items, "item")
                         : text;
}

}  // namespace

std::vector<Growth> measure_growth(const ProcessView& view, DeviceId device) {
  const LedgerState& state = view.state();
  const Curve& curve = view.device(device).curve;
  std::map<std::pair<GrowthKind, const CellRun*>, Growth> alike;
  std::uint64_t levelled = 0;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteBytes& site = state.sites[i];
    const GrowthRun& so_far = site.trend.run;
    if (site.device != device || (so_far.highs + 1 < GrowthRun::shortest && so_far.falls == 0))
      continue;
    const auto id = static_cast<SiteId>(i);
    GrowthRun run = growth_run_of(site);
    const Stretch stretch = stretch_of(view, device, run);
    discount_reruns(state, stretch, run);
    auto kind = kind_of(state, id, run, stretch);
    if (kind == GrowthKind::by_step && !piles_up(run) && working_set_grows(curve, run)) {
      kind = GrowthKind::larger_steps;
    }
    if (!kind) {
      levelled += saturating_sub(run.highest.size, run.first.size);
      continue;
    }
    Growth& growth = alike[{*kind, stretch.cell}];
    growth.device = device;
    growth.stretch = stretch;
    growth.kind = *kind;
    add_site(growth, id, site, run, stretch.steps);
  }

  std::vector<Growth> growths;
  for (auto& [key, growth] : alike) {
    if (growth.gained < smallest_gain) continue;
    if (growth.kind == GrowthKind::by_step && !floor_has_risen(curve, growth)) continue;
    // It may still be why its cell ran out of memory.
    const CellRun* const cell = growth.stretch.cell;
    if (growth.was_freed() && !(cell->end && cell->end->ran_out)) continue;
    growths.push_back(std::move(growth));
  }
  if (auto unplaced = growths.empty() ? unplaced_growth(view, device, levelled) : std::nullopt) {
    GrowthRun all_along;
    all_along.highest.step = state.steps;
    if (!working_set_grows(curve, all_along)) growths.push_back(std::move(*unplaced));
  }
  for (Growth& growth : growths) {
    growth.holder = main_holder(view, growth);
    std::uint64_t in_graph = 0;
    for (const auto& [id, gained] : growth.sites) {
      const Site& site = view.catalog()[id];
      if (site.phase == Phase::forward && !site.without_gradients) in_graph += gained;
    }
    growth.has_gradients = is_most_of(in_graph, growth.gained);
  }
  std::ranges::stable_sort(growths, std::greater{}, &Growth::gained);
  return growths;
}

std::string format_rate(const Growth& growth) {
  return format_size(growth.requested_rate) + (growth.per_iteration ? " an iteration" : " a step");
}

void note_unfinished_search(const ProcessView& view, std::string_view key, Finding& finding) {
  if (const auto references = view.metadata().number<std::uint64_t>(key)) {
    finding.evidence.push_back(
        {"Held by", "unknown: the search gave up after " + counted(*references, "reference") +
                        ", because the program has too many Python objects"});
  }
}

void describe_growth(ProcessView& view, const Growth& growth, Finding& finding) {
  if (growth.requested_rate > 0) finding.bytes_per_step = growth.requested_rate;
  finding.per_iteration = growth.per_iteration;
  if (const auto& held = growth.holder) {
    finding.holder = view.catalog()[held->name];
    finding.where = view.user_code().line_of(held->kept_at);
    finding.evidence.push_back({"Held by", describe_hold(*held, *finding.holder)});
    if (finding.where) finding.evidence.push_back({"", "", finding.where});
  } else {
    note_unfinished_search(view, metadata::search_gave_up, finding);
  }
  const std::vector<LineBytes> lines = view.by_line(growth.sites);
  if (!finding.where && !lines.empty()) finding.where = lines.front().where;
  list_lines(finding, "Made at", lines);
}

}  // namespace memgauge::analysis
