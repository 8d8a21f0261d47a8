#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "memgauge/report.hpp"

namespace memgauge::monitor {

/// Whether a line of Python adds to `variable`, or makes its next value from its last.
bool adds_to(std::string_view line, std::string_view variable);

bool assigns_to(std::string_view line, std::string_view variable);

/// It assigns to an attribute of this name, or takes a method of this name without calling it.
bool makes_link(std::string_view line, std::string_view name);

bool mentions(std::string_view line, std::string_view name);
bool calls(std::string_view line, std::string_view function);
bool calls_eval(std::string_view line, std::string_view variable);
/// It calls a `register_…` method whose name ends with `ending`.
bool registers_hook(std::string_view line, std::string_view ending);

/// The line that `matches` for `variable` and is nearest to one of `anchors`, in their files. It
/// goes by the source's text alone, so it is a guess.
std::optional<SourceLine> find_keeping_line(std::span<const SourceLine> anchors,
                                            std::string_view variable, decltype(adds_to)* matches);

/// Whether the first statement of `code` that names the variable only assigns it, is not indented,
/// and does not end before `running_line`.
bool is_about_to_be_replaced(std::string_view code, std::uint32_t running_line,
                             std::string_view variable);

/// Nothing unless the file is a notebook's cell. Needs the interpreter's lock.
std::optional<std::string_view> text_of_cell(std::string_view file);

}  // namespace memgauge::monitor
