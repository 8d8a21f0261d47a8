#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memgauge::cpython {

namespace nb = nanobind;

/// What a frame's bytecode may still do with its variables. It runs no Python, so no signal handler
/// can raise inside it.
class CodeFlow {
 public:
  /// `offset` is that of the running instruction, in bytes.
  CodeFlow(nb::handle code, int offset);

  /// The running statement has read it.
  [[nodiscard]] bool is_being_read(std::string_view variable) const;
  /// False only if every way on from here assigns it before it reads it.
  [[nodiscard]] bool may_be_read(std::string_view variable) const;

  /// The lines that did so last, if the code ran straight through. Zero if there is none.
  [[nodiscard]] std::uint32_t last_assignment(std::string_view variable) const;
  [[nodiscard]] std::uint32_t last_read(std::string_view variable) const;

  /// Whether the rest of the innermost loop's body names something like `backward`. Outside every
  /// loop it is true if the rest of the code does, and otherwise empty.
  [[nodiscard]] std::optional<bool> leads_to_backward() const;

 private:
  struct Instruction {
    /// A variable that it assigns or deletes, and then those that it reads.
    std::vector<std::string> assigns;
    std::vector<std::string> reads;
    std::string attribute;
    std::optional<std::size_t> target;
    bool falls_through = true;
    bool ends_statement = false;
    bool is_loop_head = false;
  };

  static std::vector<Instruction> decode(nb::handle code);
  /// Which instructions can run after `start`, before one that assigns `variable`.
  [[nodiscard]] std::vector<bool> reachable_from(std::size_t start,
                                                 std::string_view variable) const;
  [[nodiscard]] std::uint32_t last_line(std::vector<std::string> Instruction::* names,
                                        std::string_view variable) const;
  [[nodiscard]] std::size_t start_of_statement(std::size_t at) const;
  /// Up to the instruction `end`.
  [[nodiscard]] bool statement_reads(std::size_t end, std::string_view variable) const;
  [[nodiscard]] bool is_being_iterated(std::string_view variable) const;
  void note_globals_of_functions(nb::handle code);

  nb::object code_;
  std::vector<Instruction> instructions_;
  std::size_t running_ = 0;
  /// Those that closures, other functions or exception handlers read, at times that we cannot tell.
  std::vector<std::string> shared_;
  /// It uses `locals()`, `eval` or the like.
  bool reads_by_name_ = false;
};

}  // namespace memgauge::cpython
