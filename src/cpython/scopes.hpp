#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "memgauge/report.hpp"

namespace memgauge::cpython {

namespace nb = nanobind;

/// The variables of every running frame, and of the frames in some exceptions' tracebacks.
struct Scopes {
  using Variables = std::vector<std::pair<std::string, nb::object>>;

  /// Innermost first, with globals last.
  Variables users;
  Variables libraries;
  /// What only the interpreter keeps: earlier cells' values, and the last error.
  Variables outputs;
  Variables last_errors;
  std::vector<nb::object> globals;
  /// What a walk must not enter, since all that it leads to has a better name above.
  std::vector<nb::object> excluded;
  std::vector<SourceLine> running;

  /// What may be the address of a value that an expression is still working on.
  struct Operand {
    std::uintptr_t address = 0;
    /// A position in `running`, if the expression is the user's.
    std::optional<std::size_t> line;
  };
  std::vector<Operand> operands;

  enum class Activity : std::uint8_t {
    /// It is on the way from this thread's start to the failure, or without one, to here.
    current,
    /// It runs on another thread, or deals with the failure.
    beside,
    /// Only the traceback of an exception that was caught has it.
    abandoned
  };
  struct Frame {
    nb::object code;
    nb::object globals;
    /// Of the instruction that was running, in bytes.
    int offset = 0;
    Activity activity{};
    bool is_users = false;
    /// Its variables, in `users` or in `libraries`.
    std::size_t first = 0;
    std::size_t count = 0;
  };
  /// Innermost first.
  std::vector<Frame> frames;
  /// Those that were being handled when the failure came, or without one, now.
  std::vector<nb::object> caught;

  [[nodiscard]] std::span<const Variables::value_type> variables_of(const Frame& frame) const {
    return std::span(frame.is_users ? users : libraries).subspan(frame.first, frame.count);
  }
};

/// Null if it has none.
nb::object traceback_of(nb::handle exception);

/// The out-of-memory error that `exception` is or was raised after, or null.
nb::object find_out_of_memory_error(nb::handle exception);

/// `failure` is null, or `exception`, or one that it was raised after.
Scopes read_scopes(nb::handle exception, nb::handle failure = {});

SourceLine line_in(nb::handle code, int offset);

}  // namespace memgauge::cpython
