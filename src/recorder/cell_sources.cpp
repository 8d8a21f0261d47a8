#include "recorder/cell_sources.hpp"

#include <algorithm>
#include <map>

#include "model/metadata.hpp"
#include "model/text.hpp"

namespace memgauge::recorder {
namespace {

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

std::string_view line_of_text(std::string_view text, std::uint32_t number) {
  for (; number > 1 && !text.empty(); --number)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return trimmed(text.substr(0, text.find('\n')));
}

}  // namespace

void add_cell(EventStream& events, const std::string& file, CellSource cell) {
  // A cell that runs again keeps its file name, and the notebook shows its new number.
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
  const std::string_view code = line_of_text(cell->text, line);
  if (line == 0 || code.empty() || code.size() > longest_cell_line) return;
  events.set_metadata(
      DeviceId::process,
      std::string(metadata::cell_line_prefix) + std::to_string(line) + " " + std::string(file),
      code);
}

}  // namespace memgauge::recorder
