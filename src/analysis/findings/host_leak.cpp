#include <algorithm>
#include <vector>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/library_options.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_host_gain = 64 * mib;
constexpr std::uint64_t fewest_rounds = 40;
/// Of the rise: tensors that gain this much explain it, and RSS must gain it too.
constexpr Fraction confirming_share{1, 2};
/// Two searches see only a part of the whole rise.
constexpr std::uint64_t smallest_holder_gain = smallest_host_gain / 4;
/// Of the whole rise. Over less, malloc's share is mostly noise.
constexpr Fraction least_rise_between_readings{1, 4};

/// CPU tensors that pile up leave holes in the heap, and the virtual GPU keeps small uploads there.
bool follows_tensors(const ProcessView& view, const BaselineRise& baseline) {
  const bool is_virtual = view.metadata().has(metadata::is_virtual);
  return std::ranges::any_of(view.used_devices(), [&](DeviceId id) {
    return (is_virtual || !is_accelerator(id)) &&
           std::ranges::any_of(measure_growth(view, id), [&baseline](const Growth& growth) {
             return growth.gained >= confirming_share.of(baseline.gain());
           });
  });
}

std::optional<event::Held> growing_holder(const ProcessView& view) {
  std::optional<event::Held> holder;
  std::uint64_t most = smallest_holder_gain;
  for (const auto& [name, readings] : view.state().host_holders) {
    // A loader or a module with hooks may have the same name, and has no bytes.
    if (readings.first.bytes == 0) continue;
    const std::uint64_t gain = saturating_sub(readings.latest.bytes, readings.first.bytes);
    // The first search was made in the loop, where the line is easiest to find.
    if (gain > most) holder = readings.first;
    most = std::max(most, gain);
  }
  return holder;
}

/// malloc is read less often than the memory itself, so the two are paired at its moments.
struct Heap {
  std::uint64_t whole = 0;
  std::uint64_t free = 0;
};

/// The reading that holds at `begin`, and those after it and before `end`.
std::vector<Heap> heap_between(const ProcessView& view, Clock clock, std::uint64_t begin,
                               std::uint64_t end) {
  const Curve& whole = view.gauge(event::Gauge::other_anonymous);
  std::vector<Heap> readings;
  for (const Sample& free : view.gauge(event::Gauge::malloc_free).samples) {
    if (free.*clock >= end) break;
    if (free.*clock <= begin) readings.clear();
    readings.push_back({value_at(whole, &Sample::time, free.time), free.high});
  }
  return readings;
}

/// The part of `baseline` that is malloc's free space. A step's temporaries fill that space, which
/// lowers the share in a late reading and raises it in an early one. So each early reading takes
/// the late one that gives the most, and the least of those counts: two readings at rest suffice.
std::uint64_t freed_part(const ProcessView& view, const BaselineRise& baseline, Clock clock,
                         std::uint64_t end) {
  const std::uint64_t begin = end - baseline.length;
  const std::uint64_t third = baseline.length / 3;
  const std::vector<Heap> late_readings = heap_between(view, clock, end - third, end);
  std::optional<double> least;
  for (const Heap& early : heap_between(view, clock, begin, begin + third)) {
    std::optional<double> most;
    for (const Heap& late : late_readings) {
      const std::uint64_t rise = saturating_sub(late.whole, early.whole);
      if (rise < least_rise_between_readings.of(baseline.gain())) continue;
      const auto freed = static_cast<double>(saturating_sub(late.free, early.free));
      most = std::max(most.value_or(0), freed / static_cast<double>(rise));
    }
    if (most) least = std::min(least.value_or(1), *most);
  }
  return static_cast<std::uint64_t>(least.value_or(0) * static_cast<double>(baseline.gain()));
}

}  // namespace

std::optional<Finding> find_host_leak(ProcessView& view) {
  const LedgerState& state = view.state();
  const bool by_step = state.steps >= fewest_rounds;
  const Clock clock = by_step ? &Sample::step : &Sample::round;
  const auto [begin, end] =
      by_step ? std::pair(std::uint64_t{0}, state.steps) : view.longest_loop();
  if (end < begin + fewest_rounds) return std::nullopt;
  const auto baseline = steady_rise(view.gauge(event::Gauge::other_anonymous), clock, begin, end);
  if (!baseline || baseline->gain() < smallest_host_gain || follows_tensors(view, *baseline)) {
    return std::nullopt;
  }
  // The gauge is a difference of two figures that are not read at quite the same moment.
  const auto resident = steady_rise(view.device(DeviceId::host).curve, clock, 0, end);
  if (!resident || resident->gain() < confirming_share.of(baseline->gain())) return std::nullopt;
  const std::optional<event::Held> holder = growing_holder(view);
  const bool is_bounded = holder && holder->most_items;
  Finding finding =
      view.new_finding(is_bounded ? Kind::growing : Kind::host_leak,
                       is_bounded ? Severity::note : Severity::warning, DeviceId::host);
  finding.bytes_per_step = baseline->rate();
  finding.per_iteration = !by_step;
  const std::string rate = format_size(baseline->rate()) + (by_step ? " a step" : " an iteration");
  finding.evidence.push_back(
      {"Trend", format_size(baseline->from) + " to " + format_size(baseline->to) +
                    " over the last " + counted(baseline->length, by_step ? "step" : "iteration")});

  const std::uint64_t freed = freed_part(view, *baseline, clock, end);
  if (!holder && is_most_of(freed, baseline->gain())) {
    finding.summary = "host memory grows " + rate +
                      ", mostly memory that was freed but that malloc has not returned";
    finding.advice = "set MALLOC_MMAP_THRESHOLD_=131072, or call malloc_trim(0) now and then";
    finding.evidence.push_back(
        {"Why", "small live objects keep " + format_size(freed) +
                    " of freed memory from going back to the operating system"});
    return finding;
  }
  finding.summary = "host memory other than tensors grows " + rate;
  finding.advice = "look for arrays or objects that each step keeps; memray can name the line";
  if (holder) {
    finding.holder = view.catalog()[holder->name];
    finding.where = view.user_code().line_of(holder->kept_at);
    finding.advice =
        "keep less in `" + *finding.holder + "`: write its items out, or drop old ones";
    if (const Registry* const registry = find_registry(*finding.holder))
      finding.advice = registry->advice;
    finding.evidence.push_back({"Held by", "`" + *finding.holder + "`"});
    if (finding.where) finding.evidence.push_back({"", "", finding.where});
  } else {
    note_unfinished_search(view, metadata::host_search_gave_up, finding);
  }
  return finding;
}

}  // namespace memgauge::analysis
