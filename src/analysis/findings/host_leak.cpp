#include <algorithm>
#include <vector>

#include "analysis/findings/climb.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/facts.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_host_gain = 64 * mib;
constexpr std::uint64_t fewest_rounds = 40;

/// CPU tensors that pile up leave holes in the heap, and the virtual GPU keeps small uploads there.
bool follows_tensors(const Inquest& inquest, const Climb& climb) {
  const bool is_virtual = inquest.facts().has(fact::is_virtual);
  return std::ranges::any_of(inquest.used_devices(), [&](DeviceId id) {
    return (is_virtual || !is_accelerator(id)) &&
           std::ranges::any_of(measure_growth(inquest, id), [&climb](const Growth& growth) {
             return growth.gained >= climb.gain() / 2;
           });
  });
}

std::optional<event::Held> growing_holder(const Inquest& inquest) {
  std::optional<event::Held> holder;
  std::uint64_t most = smallest_host_gain / 4;
  for (const auto& [name, sightings] : inquest.state().host_holders) {
    const std::uint64_t gain = saturating_sub(sightings.latest.bytes, sightings.first.bytes);
    // The first search was made in the loop, where the line is easiest to find.
    if (gain > most) holder = sightings.first;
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
std::vector<Heap> heap_between(const Inquest& inquest, Clock clock, std::uint64_t begin,
                               std::uint64_t end) {
  const Curve& whole = inquest.gauge(event::Gauge::other_anonymous);
  std::vector<Heap> readings;
  for (const Sample& free : inquest.gauge(event::Gauge::malloc_free).samples) {
    if (free.*clock >= end) break;
    if (free.*clock <= begin) readings.clear();
    readings.push_back({value_at(whole, &Sample::time, free.time), free.high});
  }
  return readings;
}

/// The part of `climb` that is malloc's free space. A step's temporaries fill that space, which
/// lowers the share in a late reading and raises it in an early one. So each early reading takes
/// the late one that gives the most, and the least of those counts: two readings at rest suffice.
std::uint64_t freed_part(const Inquest& inquest, const Climb& climb, Clock clock,
                         std::uint64_t end) {
  const std::uint64_t begin = end - climb.length;
  const std::uint64_t third = climb.length / 3;
  const std::vector<Heap> late_readings = heap_between(inquest, clock, end - third, end);
  std::optional<double> least;
  for (const Heap& early : heap_between(inquest, clock, begin, begin + third)) {
    std::optional<double> most;
    for (const Heap& late : late_readings) {
      const std::uint64_t rise = saturating_sub(late.whole, early.whole);
      if (rise < climb.gain() / 4) continue;
      const auto freed = static_cast<double>(saturating_sub(late.free, early.free));
      most = std::max(most.value_or(0), freed / static_cast<double>(rise));
    }
    if (most) least = std::min(least.value_or(1), *most);
  }
  return static_cast<std::uint64_t>(least.value_or(0) * static_cast<double>(climb.gain()));
}

}  // namespace

std::optional<Finding> find_host_leak(Inquest& inquest) {
  const LedgerState& state = inquest.state();
  const bool by_step = state.steps >= fewest_rounds;
  const Clock clock = by_step ? &Sample::step : &Sample::round;
  const std::uint64_t end = by_step ? state.steps : state.rounds;
  if (end < fewest_rounds) return std::nullopt;
  const auto climb = steady_climb(inquest.gauge(event::Gauge::other_anonymous), clock, 0, end);
  if (!climb || climb->gain() < smallest_host_gain || follows_tensors(inquest, *climb)) {
    return std::nullopt;
  }
  // The gauge is a difference of two figures that are not read at quite the same moment.
  const auto resident = steady_climb(inquest.device(DeviceId::host).curve, clock, 0, end);
  if (!resident || resident->gain() < climb->gain() / 2) return std::nullopt;
  const std::optional<event::Held> holder = growing_holder(inquest);
  const bool is_bounded = holder && holder->most_items;
  Finding finding =
      inquest.new_finding(is_bounded ? Kind::growing : Kind::host_leak,
                          is_bounded ? Severity::note : Severity::warning, DeviceId::host);
  finding.bytes_per_step = climb->rate();
  finding.per_iteration = !by_step;
  const std::string rate = format_size(climb->rate()) + (by_step ? " a step" : " an iteration");
  finding.evidence.push_back({"Trend", format_size(climb->from) + " to " + format_size(climb->to) +
                                           " over the last " +
                                           counted(climb->length, by_step ? "step" : "iteration")});

  const std::uint64_t freed = freed_part(inquest, *climb, clock, end);
  if (!holder && freed > climb->gain() / 2) {
    finding.summary = "host memory grows " + rate + ", most of it freed and kept by malloc";
    finding.advice = "set MALLOC_MMAP_THRESHOLD_=131072, or call malloc_trim(0) now and then";
    finding.evidence.push_back({"Why", "small live objects keep " + format_size(freed) +
                                           " of free space from going back to the kernel"});
    return finding;
  }
  finding.summary = "host memory other than tensors grows " + rate;
  finding.advice = "look for arrays or objects that each step keeps; memray can name the line";
  if (holder) {
    finding.holder = inquest.catalog()[holder->name];
    finding.where = inquest.user_code().line_of(holder->kept_at);
    finding.advice =
        "keep less in `" + *finding.holder + "`: write its items out, or drop old ones";
    finding.evidence.push_back({"Held by", "`" + *finding.holder + "`"});
    if (finding.where) finding.evidence.push_back({"", "", finding.where});
  } else {
    note_unfinished_search(inquest, fact::host_search_gave_up, finding);
  }
  return finding;
}

}  // namespace memgauge::analysis
