#include "recorder/cell_sources.hpp"

#include <map>
#include <ranges>

#include "model/metadata.hpp"
#include "model/text.hpp"

namespace memgauge::recorder {
namespace {

constexpr std::ptrdiff_t most_earlier_runs = 8;
/// A longer one is data.
constexpr std::size_t longest_cell_line = 400;

/// Never destroyed. A forked child goes on with it.
std::map<std::string, CellSource, std::less<>>& known_cells() {
  static auto* const cells = new std::map<std::string, CellSource, std::less<>>;
  return *cells;
}

std::string name_key(std::string_view file) {
  return std::string(metadata::cell_prefix).append(file);
}

}  // namespace

void add_cell(
    EventStream& events, const std::string& file,
    CellSource cell) {  // A cell that runs again keeps its file name, and gets a new number.
  if (const CellSource* const known = find_cell(file)) {
    const std::vector<std::string_view> earlier = split(known->name, '\n');
    for (const std::string_view name : earlier | std::views::take(most_earlier_runs)) {
      if (name != split(cell.name, '\n').front()) cell.name.append("\n").append(name);
    }
  }
  if (events.metadata(DeviceId::process, name_key(file)))
    events.set_metadata(DeviceId::process, name_key(file), cell.name);
  known_cells()[file] = std::move(cell);
}

const CellSource* find_cell(std::string_view file) {
  const auto at = known_cells().find(file);
  return at == known_cells().end() ? nullptr : &at->second;
}

void record_cell_line(EventStream& events, std::string_view file, std::uint32_t line) {
  const CellSource* const cell = find_cell(file);
  if (cell == nullptr) return;
  events.set_metadata(DeviceId::process, name_key(file), cell->name);
  if (line == 0 || line > cell->quotes.size()) return;
  const std::string& code = cell->quotes[line - 1];
  if (code.empty() || code.size() > longest_cell_line) return;
  events.set_metadata(
      DeviceId::process,
      std::string(metadata::cell_line_prefix) + std::to_string(line) + " " + std::string(file),
      code);
}

}  // namespace memgauge::recorder
