#include "formats/export/timeline_json.hpp"

#include <functional>

#include "formats/export/json.hpp"

namespace memgauge::formats {
namespace {

template <class Item, class Field>
Json column(const std::vector<Item>& items, Field field) {
  Json differences = Json::array();
  std::uint64_t before = 0;
  for (const Item& item : items) {
    const auto value = static_cast<std::uint64_t>(std::invoke(field, item));
    differences.push_back(static_cast<std::int64_t>(value - std::exchange(before, value)));
  }
  return differences;
}

Json category_json(std::optional<Category> category) {
  return category ? Json(index_of(*category)) : Json(nullptr);
}

Json map_json(const std::optional<SegmentMap>& map) {
  if (!map) return nullptr;
  Json segments = Json::array();
  for (const MappedSegment& segment : map->segments) {
    Json pieces = Json::array();
    for (const Piece& piece : segment.pieces) {
      pieces.push_back({piece.bytes, category_json(piece.category), piece.count, piece.line});
    }
    segments.push_back({segment.bytes, segment.count, std::move(pieces)});
  }
  return {{"reserved", map->reserved},
          {"free", map->free},
          {"largestHole", map->largest_hole},
          {"segments", std::move(segments)}};
}

Json series_json(const Series& series) {
  const std::vector<Point>& points = series.points;
  Json parts = Json::array();
  for (std::size_t i = 0; i < category_keys.size(); ++i) {
    parts.push_back(column(points, [i](const Point& point) { return point.parts.at(i); }));
  }
  Json leaked_at_peak = Json::object();
  for (std::size_t i = 0; i < category_keys.size(); ++i) {
    leaked_at_peak[std::string(category_keys.at(i))] = series.leaked_at_peak.at(i);
  }
  parts.push_back(column(points, &Point::leaked));
  Json failures = Json::array();
  for (const auto& [time, step, bytes, line] : series.failures) {
    failures.push_back({{"time", time}, {"step", step}, {"bytes", bytes}, {"line", line}});
  }
  Json flame = Json::array();
  for (const FlameNode& node : series.flame) {
    flame.push_back(
        {or_null(node.parent), node.line, node.is_users, category_json(node.category), node.bytes});
  }
  return {{"device", series.device},
          {"time", column(points, &Point::time)},
          {"step", column(points, &Point::step)},
          {"allocated", column(points, &Point::allocated)},
          {"low", column(points, &Point::low)},
          {"reserved", column(points, &Point::reserved)},
          {"line", column(points, &Point::line)},
          {"parts", std::move(parts)},
          {"leakedAtPeak", std::move(leaked_at_peak)},
          {"failures", std::move(failures)},
          {"mapAtPeak", map_json(series.map_at_peak)},
          {"mapAtFailure", map_json(series.map_at_failure)},
          {"flame", std::move(flame)}};
}

Json timeline_json(const Timeline& timeline) {
  Json series = Json::array();
  for (const Series& each : timeline.series) series.push_back(series_json(each));
  Json lines = Json::array();
  for (const auto& [file, line, function] : timeline.lines) lines.push_back({file, line, function});
  Json gaps = Json::array();
  for (const auto& [begin, end] : timeline.gaps) gaps.push_back({begin, end});
  const std::vector<StageSpan>& stages = timeline.stages;
  return {{"index", timeline.index},
          {"started", timeline.started},
          {"length", timeline.length},
          {"isTimed", timeline.is_timed},
          {"series", std::move(series)},
          {"stages",
           {{"begin", column(stages, &StageSpan::begin)},
            {"end", column(stages, &StageSpan::end)},
            {"lane", column(stages, &StageSpan::lane)},
            {"name", column(stages, [](const StageSpan& s) { return s.name ? *s.name + 1 : 0; })},
            {"calls", column(stages, &StageSpan::calls)}}},
          {"steps",
           {{"time", column(timeline.steps, &StepMark::time)},
            {"step", column(timeline.steps, &StepMark::step)}}},
          {"gaps", std::move(gaps)},
          {"stageNames", timeline.stage_names},
          {"lines", std::move(lines)}};
}

Json list_json(const std::vector<Timeline>& timelines) {
  Json list = Json::array();
  for (const Timeline& timeline : timelines) list.push_back(timeline_json(timeline));
  return list;
}

}  // namespace

std::string to_json(const Timelines& timelines) {
  return text_of({{"processes", list_json(timelines.processes)},
                  {"hosts", list_json(timelines.hosts)},
                  {"notices", timelines.notices}},
                 -1);
}

}  // namespace memgauge::formats
