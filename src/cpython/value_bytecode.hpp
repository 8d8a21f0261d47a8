#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

// CPython's instructions, in terms that are the same for every version. `dry_run/bytecode.py`
// decodes them.
namespace memgauge::cpython {

namespace nb = nanobind;

struct Instruction {
  /// The order is that of `Kind` in `bytecode.py`.
  enum class Kind : std::uint8_t {
    other,
    call,
    /// Arithmetic, a comparison or a subscript.
    operation,
    attribute,
    next_item,
    store_item,
    store_name,
    load_name,
    branch
  };

  Kind kind = Kind::other;
  /// Items on the frame's stack before it, and how many of the top ones it uses.
  int depth = 0;
  int inputs = 0;
  nb::object name{};
  /// It is, or leads to, a branch that raises an error unless its condition has this value.
  std::optional<bool> passes_with{};
  /// Where such a branch goes to raise the error.
  std::optional<int> failure{};
  /// For a branch that is the only way out of a loop: where it goes to leave.
  std::optional<int> loop_exit{};
  /// An `except` clause may catch what it raises.
  bool is_in_try = false;
  /// A call with `*args`.
  bool spreads_arguments = false;
  /// An `EXTENDED_ARG` stands for the instruction that follows it.
  bool is_prefix = false;
  bool follows_prefix = false;
};

struct Code {
  /// Keeps its address from passing to other code.
  nb::object object;
  bool is_users = false;
  bool has_branches = false;
  /// By offset.
  std::map<int, Instruction> instructions{};

  [[nodiscard]] const Instruction& at(int offset) const;
};

class CodeTable {
 public:
  explicit CodeTable(nb::object decode) : decode_(std::move(decode)) {}

  /// Valid for as long as the table is.
  const Code& find(PyCodeObject* code);

 private:
  nb::object decode_;
  std::unordered_map<const PyCodeObject*, Code> known_;
};

}  // namespace memgauge::cpython
