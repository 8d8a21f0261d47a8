#include "analysis/report/cells.hpp"

#include <algorithm>

#include "model/metadata.hpp"

namespace memgauge::analysis {

void describe_cells(ProcessView& view, ProcessReport& process) {
  const Catalog& catalog = view.catalog();
  for (const CellRun& cell : view.state().cells) {
    std::optional<std::string> exception;
    if (cell.end && cell.end->exception != TextId::none) exception = catalog[cell.end->exception];
    for (const auto& [device, span] : cell.spans) {
      process.cells.push_back({catalog[cell.name], catalog[device], span.begin, span.end,
                               span.peak.allocated, exception});
    }
  }
  process.cell_sources = cell_sources(view);
}

CellSources cell_sources(ProcessView& view) {
  CellSources sources;
  for (const auto& [place, code] : view.metadata().with_prefix(metadata::cell_line_prefix)) {
    const std::size_t blank = place.find(' ');
    for (const std::string_view name : view.user_code().names_of_cell(place.substr(blank + 1)))
      sources[std::string(name)][place.substr(0, blank)] = code;
  }
  return sources;
}

std::vector<std::string> unexplained_cells(const ProcessView& view) {
  const std::vector<CellRun>& cells = view.state().cells;
  std::vector<std::string> names;
  for (const CellRun& cell : cells) {
    const bool is_explained =
        (&cell == &cells.back() && view.metadata().has(metadata::exception)) ||
        std::ranges::any_of(view.state().devices, [&cell](const DeviceState& device) {
          return device.last_oom && device.last_oom->ended_cell == cell.name;
        });
    if (cell.end && cell.end->ran_out && !is_explained) names.push_back(view.catalog()[cell.name]);
  }
  return names;
}

}  // namespace memgauge::analysis
