#include "cpython/value_bytecode.hpp"

#include <nanobind/stl/optional.h>

#include <iterator>

#include "cpython/frame_walker.hpp"
#include "model/code_map.hpp"
#include "model/metadata.hpp"
#include "monitor/process.hpp"

namespace memgauge::cpython {

const Instruction& Code::at(int offset) const {
  static const auto* const unknown = new Instruction;
  // During a call, a frame's offset may be that of the instruction's cache, which follows it.
  const auto after = instructions.upper_bound(offset);
  return after == instructions.begin() ? *unknown : std::prev(after)->second;
}

const Code& CodeTable::find(PyCodeObject* code) {
  if (const auto found = known_.find(code); found != known_.end()) return found->second;
  const std::string folders = monitor::current().metadata("", metadata::code_folders).value_or("");
  const Author author = CodeMap(folders).find(to_utf8(code->co_filename)).author;
  Code decoded{nb::borrow(reinterpret_cast<PyObject*>(code)),
               author == Author::user || author == Author::unknown};
  for (const auto [offset, row] : nb::cast<nb::dict>(decode_(decoded.object))) {
    decoded.instructions[nb::cast<int>(offset)] = {
        static_cast<Instruction::Kind>(nb::cast<int>(row[0])),
        nb::cast<int>(row[1]),
        nb::cast<int>(row[2]),
        row[3],
        nb::cast<std::optional<bool>>(row[4]),
        nb::cast<std::optional<int>>(row[5]),
        nb::cast<std::optional<int>>(row[6]),
        nb::cast<bool>(row[7]),
        nb::cast<bool>(row[8]),
        nb::cast<bool>(row[9]),
        nb::cast<bool>(row[10])};
    decoded.has_branches |= decoded.at(nb::cast<int>(offset)).kind == Instruction::Kind::branch;
  }
  return known_.try_emplace(code, std::move(decoded)).first->second;
}

}  // namespace memgauge::cpython
