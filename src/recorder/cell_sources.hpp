#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/event_stream.hpp"

// A notebook's cells are in no file, so their names and lines go into the recording. Only the
// lines that a report may quote do, since the others may hold secrets.
namespace memgauge::recorder {

struct CellSource {
  /// "Cell 7". Once it is added, the names of its earlier runs follow on further lines.
  std::string name;
  std::string text;
  /// What a report may quote for each line.
  std::vector<std::string> quotes;
};

/// `file` is Python's name for it. Needs both the event stream's lock and the interpreter's.
void add_cell(EventStream& events, const std::string& file, CellSource cell);

/// Null for any other file. Needs one of those locks.
const CellSource* find_cell(std::string_view file);

/// Does nothing for any other file. Needs the event stream's lock.
void record_cell_line(EventStream& events, std::string_view file, std::uint32_t line);

}  // namespace memgauge::recorder
