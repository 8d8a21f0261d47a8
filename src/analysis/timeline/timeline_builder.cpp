#include "analysis/timeline/timeline_builder.hpp"

#include <algorithm>

#include "analysis/peak.hpp"
#include "analysis/timeline/flame_graph.hpp"
#include "analysis/timeline/segment_map.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_failures = 200;
constexpr std::size_t most_gaps = 1000;
/// How much each part of the page gets, beside the points of its main chart. They bound its size.
constexpr Fraction stage_share{1, 4};
constexpr Fraction segment_share{1, 4};
constexpr Fraction step_mark_share{1, 8};
constexpr Fraction minor_series_share{1, 16};
constexpr Fraction flame_share{1, 24};
constexpr std::size_t fewest_flame_nodes = 100;

std::uint64_t peak_step_of(const ProcessReport& process) {
  return process.devices.empty() ? 0 : process.devices.front().at_peak.place.step;
}

/// Devices that share the points. CPU tensors beside a GPU count as little as the host's gauges.
std::size_t count_leading(const ProcessReport& process) {
  return std::max<std::size_t>(process.devices.size(), 2) - 1;
}

}  // namespace

TimelineBuilder::TimelineBuilder(const ProcessReport& process, UsePredictor uses,
                                 std::size_t most_points, LeakedSites leaks)
    : process_(&process),
      most_points_(most_points),
      details_(process.steps, peak_step_of(process)),
      parts_(std::move(uses), std::move(leaks)),
      lanes_(stage_share.of(most_points)),
      step_stride_((process.steps / std::max<std::size_t>(step_mark_share.of(most_points), 1)) +
                   1) {
  timeline_.is_timed = !process.is_snapshot || process.seconds > 0;
}

Watchers TimelineBuilder::watchers() {
  return {[this](const History& history, const Event& event) { see(history, event); },
          [this](const History& history, bool after_gap) { resume(history, after_gap); }};
}

TimelineBuilder::Track& TimelineBuilder::track_of(const History& history, DeviceId device) {
  std::optional<Track>& slot = grown_to(tracks_, device);
  if (slot) return *slot;
  Track& track = slot.emplace();
  track.series.device = history.catalog[device];
  const auto& devices = process_->devices;
  const auto report = std::ranges::find(devices, track.series.device, &DeviceReport::device);
  if (report != devices.end()) track.report = &*report;
  const bool leads = track.report != nullptr && (is_accelerator(device) || devices.size() == 1);
  const std::size_t points =
      leads ? most_points_ / count_leading(*process_) : minor_series_share.of(most_points_);
  track.stretches =
      DetailWindows(process_->steps, leads ? report->at_peak.place.step : peak_step_of(*process_))
          .stretches();
  for (const DetailWindows::Stretch& stretch : track.stretches) {
    track.downsamplers.emplace_back(
        static_cast<std::size_t>(stretch.share * static_cast<double>(points)));
  }
  return track;
}

Point TimelineBuilder::point_now(const History& history, DeviceId device, SiteId site) const {
  const Level level = history.ledger.device(device).now;
  return {now_,
          history.ledger.state().steps,
          level.allocated,
          level.allocated,
          level.reserved,
          parts_.parts_of(device),
          static_cast<LineIndex>(site),
          parts_.leaked_on(device)};
}

void TimelineBuilder::add(const History& history, DeviceId device, Point point) {
  Track& track = track_of(history, device);
  track.time = point.time = std::max(track.time, point.time);
  while (track.current + 1 < track.stretches.size() &&
         point.step >= track.stretches[track.current + 1].first) {
    ++track.current;
  }
  track.downsamplers[track.current].add(point);
}

std::optional<SegmentMap> TimelineBuilder::map_now(const History& history, DeviceId device) {
  ProcessView view(history);
  return map_segments(view, device, parts_, lines_,
                      segment_share.of(most_points_) / count_leading(*process_));
}

void TimelineBuilder::see_allocation(const History& history, const event::Allocate& event) {
  Point point = point_now(history, event.device, event.site);
  Track& track = track_of(history, event.device);
  if (!track.has_peaked && track.report != nullptr &&
      point.allocated == track.report->peak_allocated) {
    track.has_peaked = true;
    // The report has hindsight about these very blocks, where the rest of the line has foresight.
    const auto& known = track.report->at_peak.categories;
    if (known && point.leaked == 0) point.parts = parts_of(*known);
    track.series.map_at_peak = map_now(history, event.device);
  }
  add(history, event.device, point);
}

void TimelineBuilder::see_failure(const History& history, const event::OutOfMemory& event) {
  Track& track = track_of(history, event.device);
  std::vector<FailureMark>& failures = track.series.failures;
  if (failures.size() == most_failures) failures.pop_back();
  failures.push_back(
      {now_, history.ledger.state().steps, event.size, static_cast<LineIndex>(event.site)});
  if (track.report != nullptr && track.report->ooms == history.ledger.device(event.device).ooms) {
    track.series.map_at_failure = map_now(history, event.device);
  }
  add(history, event.device, point_now(history, event.device));
}

void TimelineBuilder::see_step(std::uint64_t step) {
  if (step % step_stride_ == 0 || details_.holds(step) || details_.holds(step - 1)) {
    timeline_.steps.push_back({now_, step});
  }
}

void TimelineBuilder::see(const History& history, const Event& event) {
  const LedgerState& state = history.ledger.state();
  now_ = timeline_.is_timed ? saturating_sub(state.time, start_) : now_ + 1;
  timeline_.length = std::max(timeline_.length, now_);
  parts_.see(history, event);
  const auto plot = [&](DeviceId device) { add(history, device, point_now(history, device)); };
  std::visit(
      Overloaded{
          [&](const event::Allocate& e) { see_allocation(history, e); },
          [&](const event::Free& e) { plot(state.blocks[index_of(e.block)].device); },
          [&](const event::SegmentAdd& e) { plot(e.device); },
          [&](const event::SegmentRemove& e) { plot(e.device); },
          [&](const event::OutOfMemory& e) { see_failure(history, e); },
          [&](const event::Totals& e) {
            // When the high was reached between two readings is not known.
            const Level high{std::max(e.peak.allocated, e.now.allocated),
                             std::max(e.peak.reserved, e.now.reserved)};
            add(history, e.device,
                {now_, state.steps, high.allocated, high.allocated, high.reserved});
            plot(e.device);
          },
          [&](const event::StageBegin& e) { lanes_.begin(now_, e, details_.holds(state.steps)); },
          [&](const event::StageEnd& e) { lanes_.end(now_, e.stage); },
          [&](const event::Step&) { see_step(state.steps); },
          [](const auto&) {},
      },
      event);
}

/// Draws what the checkpoint remembers of the missing events: its curve and its peak.
void TimelineBuilder::bridge_gap(const History& history, DeviceId id, Time from) {
  const DeviceState& device = history.ledger.device(id);
  std::vector<Point> points;
  const auto remember = [&](Time time, std::uint64_t step, std::uint64_t high, std::uint64_t low) {
    const bool is_missing = saturating_sub(time, start_) >= from;
    if (is_missing) points.push_back({saturating_sub(time, start_), step, high, low});
    return is_missing;
  };
  // A sample covers the time since the one before, which must not reach back into what was seen.
  for (std::size_t i = 1; i < device.curve.samples.size(); ++i) {
    const Sample& sample = device.curve.samples[i];
    const Sample& before = device.curve.samples[i - 1];
    remember(before.time, before.step, sample.high, sample.low);
  }
  const Moment& peak = device.peak_moment;
  if (remember(peak.time, peak.step, device.peak.allocated, device.peak.allocated)) {
    points.back().line = static_cast<LineIndex>(peak.site);
  }
  std::ranges::stable_sort(points, {}, &Point::time);
  for (Point& point : points) {
    point.reserved = std::max(device.now.reserved, std::min(point.allocated, device.peak.reserved));
    add(history, id, point);
  }
}

void TimelineBuilder::resume(const History& history, bool after_gap) {
  const LedgerState& state = history.ledger.state();
  const MetadataReader metadata(history, DeviceId::process);
  start_ = metadata.number<Time>(metadata::recording_start).value_or(0);
  const Time from = std::exchange(now_, saturating_sub(state.time, start_));
  timeline_.length = std::max(timeline_.length, now_);
  parts_.restart(history);
  const bool is_first = tracks_.empty();
  if (!after_gap && !is_first) return;
  if (after_gap && timeline_.gaps.size() < most_gaps) timeline_.gaps.push_back({from, now_});
  lanes_.end_all(from);
  for (const OpenStage& open : state.open_stages) lanes_.begin(now_, open.entry, false);
  for (std::size_t i = 1; i < state.devices.size(); ++i) {
    if (!state.devices[i].used) continue;
    const auto device = static_cast<DeviceId>(i);
    if (after_gap) bridge_gap(history, device, from);
    add(history, device, point_now(history, device));
  }
}

Parts TimelineBuilder::leaked_at_peak(const ProcessView& view, DeviceId device) {
  const Catalog& catalog = view.catalog();
  const Phase during = catalog[view.device(device).peak_moment.site].phase;
  Parts leaked{};
  for (const auto& [site, bytes] : sites_at_peak(view, device)) {
    if (!parts_.leaks().contains(catalog, site)) continue;
    leaked.at(index_of(category_of(catalog[site], during))) += bytes;
  }
  return leaked;
}

Timeline TimelineBuilder::finish(const History& history) && {
  ProcessView view(history);
  timeline_.started = view.metadata().number<Time>(metadata::clock_start).value_or(0) + start_;
  const auto name_line = [&](LineIndex& site) {
    site = lines_.index_of(view.line_of(static_cast<SiteId>(site)));
  };
  for (std::size_t i = 0; i < tracks_.size(); ++i) {
    std::optional<Track>& track = tracks_[i];
    if (!track) continue;
    Series& series = timeline_.series.emplace_back(std::move(track->series));
    for (const PeakDownsampler& downsampler : track->downsamplers)
      downsampler.append_to(series.points);
    // Without a history, the order in which blocks were listed means nothing.
    if (track->report != nullptr && track->report->unknown.contains("history"))
      series.points.clear();
    for (Point& point : series.points) name_line(point.line);
    for (FailureMark& failure : series.failures) name_line(failure.line);
    if (track->report != nullptr && track->report->at_peak.categories) {
      series.flame = build_flame_graph(
          view, static_cast<DeviceId>(i), parts_.leaks(), lines_,
          std::max<std::size_t>(flame_share.of(most_points_), fewest_flame_nodes));
      series.leaked_at_peak = leaked_at_peak(view, static_cast<DeviceId>(i));
    }
  }
  lanes_.end_all(timeline_.length);
  std::move(lanes_).finish(history.catalog, timeline_);
  timeline_.lines = std::move(lines_).take();
  return std::move(timeline_);
}

}  // namespace memgauge::analysis
