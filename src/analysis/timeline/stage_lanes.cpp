#include "analysis/timeline/stage_lanes.hpp"

#include <algorithm>
#include "model/fraction.hpp"

namespace memgauge::analysis {
namespace {

/// Stages that are nested deeper are not drawn.
constexpr std::size_t most_lanes = 6;
constexpr std::size_t fewest_spans = 16 * most_lanes;
/// Of all spans, for the calls that are never merged.
constexpr Fraction detailed_share{1, 4};
/// Leaves room, so that merging is rare.
constexpr Fraction left_after_merge{3, 4};

}  // namespace

void StageLanes::begin(Time time, const event::StageBegin& entry, bool is_detailed) {
  if (entry.name == TextId::none) return;
  auto lane = std::ranges::find_if(lanes_, [](const Lane& each) { return !each.open; });
  if (lane == lanes_.end()) {
    if (lanes_.size() == most_lanes) return;
    lane = lanes_.emplace(lanes_.end());
  }
  const bool is_kept = is_detailed && kept_ < detailed_share.of(most_spans_);
  ++(is_kept ? kept_ : mergeable_);
  lane->open = entry.stage;
  lane->calls.push_back({time, time, entry.name, 1, is_kept});
  if (mergeable_ > std::max(most_spans_, fewest_spans) + kept_) merge();
}

void StageLanes::end(Time time, StageId stage) {
  const auto lane = std::ranges::find(lanes_, stage, &Lane::open);
  if (lane == lanes_.end()) return;
  lane->open.reset();
  lane->calls.back().end = time;
}

void StageLanes::end_all(Time time) {
  for (const Lane& lane : lanes_) {
    if (lane.open) end(time, *lane.open);
  }
}

void StageLanes::merge() {
  const std::size_t goal = left_after_merge.of(mergeable_);
  for (; mergeable_ > goal && grain_ != 0; grain_ *= 2) {
    for (Lane& lane : lanes_) {
      std::vector<Call> merged;
      for (const Call& call : lane.calls) {
        const bool is_open = lane.open && &call == &lane.calls.back();
        if (merged.empty() || is_open || call.is_kept || merged.back().is_kept ||
            call.end - merged.back().begin > grain_) {
          merged.push_back(call);
          continue;
        }
        Call& last = merged.back();
        last.end = call.end;
        last.count += call.count;
        if (last.name != call.name) last.name = TextId::none;
        --mergeable_;
      }
      lane.calls = std::move(merged);
    }
  }
  grain_ = std::max<Time>(grain_ / 2, 1);
}

void StageLanes::finish(const Catalog& catalog, Timeline& timeline) && {
  std::map<TextId, std::uint32_t> numbers;
  for (std::uint32_t lane = 0; lane < lanes_.size(); ++lane) {
    for (const Call& call : lanes_[lane].calls) {
      timeline.stages.push_back({call.begin, call.end, lane, std::nullopt, call.count});
      if (call.name == TextId::none) continue;
      const auto [at, is_new] =
          numbers.try_emplace(call.name, static_cast<std::uint32_t>(numbers.size()));
      if (is_new) timeline.stage_names.push_back(catalog[call.name]);
      timeline.stages.back().name = at->second;
    }
  }
}

}  // namespace memgauge::analysis
