#include "formats/export/diff_json.hpp"

#include "formats/export/json.hpp"

namespace memgauge::formats {
namespace {

Json figures_json(const Change& change) {
  if (!change.before && !change.after) return nullptr;
  return {{"before", or_null(change.before)},
          {"after", or_null(change.after)},
          {"change", change.growth()}};
}

Json changes_json(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) {
    list.emplace_back(Json{{"name", change.name}}).update(figures_json(change));
  }
  return list;
}

Json device_json(const DeviceDiff& device) {
  Json lines = Json::array();
  for (const auto& [was, is, bytes] : device.lines) {
    Json& line = lines.emplace_back(line_json(is ? is : was));
    line["was"] = was && is && was != is ? line_json(was) : nullptr;
    line.update(figures_json(bytes));
  }
  return {{"rank", or_null(device.rank)},
          {"device", device.device},
          {"peak_allocated", figures_json(device.peak_allocated)},
          {"peak_reserved", figures_json(device.peak_reserved)},
          {"categories", changes_json(device.categories)},
          {"workspaces", figures_json(device.workspaces)},
          {"stages", changes_json(device.stages)},
          {"modules", changes_json(device.modules)},
          {"lines", std::move(lines)}};
}

template <class Item>
Json list_json(const std::vector<Item>& items, Json (*item_json)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(item_json(item));
  return list;
}

}  // namespace

std::string to_json(const Diff& diff) {
  return text_of({{"schema", schema_version},
                  {"outcome_before", outcome_json(diff.outcome_before)},
                  {"outcome_after", outcome_json(diff.outcome_after)},
                  {"devices", list_json(diff.devices, device_json)},
                  {"peak_rss", figures_json(diff.peak_rss)},
                  {"new_findings", list_json(diff.new_findings, finding_json)},
                  {"gone_findings", list_json(diff.gone_findings, finding_json)},
                  {"notices", diff.notices}});
}

}  // namespace memgauge::formats
