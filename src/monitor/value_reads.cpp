#include "monitor/value_reads.hpp"

#include <vector>

#include "model/text.hpp"
#include "monitor/python_text.hpp"

namespace memgauge::monitor {
namespace {

constexpr std::size_t longest_statement = 6;
/// How far a variable is followed from its assignment.
constexpr std::size_t lines_followed = 25;

using Lines = std::vector<std::string_view>;

/// Lines in which a branch's `break` is looked for.
constexpr std::size_t longest_branch = 10;

Lines lines_of(std::string_view source) {
  Lines lines;
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    lines.push_back(line.substr(0, line.find('#')));
    source.remove_prefix(std::min(line.size() + 1, source.size()));
  }
  return lines;
}

/// From a line until its brackets close.
std::string statement_at(const Lines& lines, std::size_t first) {
  std::string text;
  for (std::size_t i = first; i < std::min(lines.size(), first + longest_statement); ++i) {
    text.append(i == first ? "" : " ").append(trimmed(lines[i]));
    if (std::ranges::count(text, '(') <= std::ranges::count(text, ')')) break;
  }
  return text;
}

/// Empty if the innermost loop around the line is no `while`.
std::string_view while_around(const Lines& lines, std::size_t line) {
  std::size_t depth = absent;
  for (std::size_t i = std::min(line + 1, lines.size()); i-- > 0 && depth > 0;) {
    const std::size_t indent = lines[i].find_first_not_of(" \t");
    if (indent >= depth) continue;
    depth = indent;
    const std::string_view text = trimmed(lines[i]);
    if (text.starts_with("while ")) return text;
    if (starts_with_any(text, {"for ", "def ", "async "})) break;
  }
  return {};
}

/// Zero reads as a sound value, so these take the path that a healthy run takes.
bool is_check(std::string_view text) {
  return text.starts_with("assert") || has_any(text, {"isnan", "isinf", "isfinite"});
}

std::string_view condition_of(std::string_view text) {
  if (!starts_with_any(text, {"if ", "elif ", "while "}) || is_check(text)) return {};
  return text.ends_with(':') ? text : text.substr(0, text.find(": "));
}

bool is_logging(std::string_view text) {
  return has_any(text, {"print(", ".log(", "logger", "logging", "add_scalar"});
}

/// Not just its type or its shape, which are known.
bool uses_value(std::string_view text, std::string_view name) {
  for (std::size_t at = find_name(text, name); at != absent; at = find_name(text, name, at + 1)) {
    const bool is_about_it =
        text.substr(0, at).ends_with("isinstance(") ||
        starts_with_any(text.substr(at + name.size()),
                        {".dtype", ".shape", ".ndim", ".size(", ".device", " is "});
    if (!is_about_it) return true;
  }
  return false;
}

/// The names that a statement gives a value to.
std::vector<std::string> targets_of(std::string_view text) {
  std::vector<std::string> names;
  const std::size_t end = std::min({text.find(" = "), text.find(" += "), text.find(".append(")});
  if (end == absent || text.substr(0, end).find('(') != absent) return names;
  for (const std::string_view name : split(text.substr(0, end), ','))
    names.emplace_back(trimmed(name));
  return names;
}

/// Whether the branch that starts here can end a loop early.
bool may_stop(const Lines& lines, std::size_t line) {
  for (std::size_t i = line; i < std::min(lines.size(), line + longest_branch); ++i) {
    if (find_name(lines[i], "break") != absent || has_any(lines[i], {"stop", "patience"}))
      return true;
  }
  return false;
}

bool sets_shape(std::string_view text, std::string_view name) {
  const std::size_t at = find_name(text, name);
  if (at == absent || is_logging(text)) return false;
  const std::string_view before = trimmed(text.substr(0, at));
  const bool in_slice =
      before.rfind('[') + 1 > before.rfind(']') + 1 &&
      (before.ends_with(':') || trimmed(text.substr(at + name.size())).starts_with(':'));
  return in_slice || has_any(before, {"range(", "split(", "zeros(", "ones(", "empty(", "full(",
                                      "randn(", "rand(", "view(", "reshape(", "narrow(", "topk(",
                                      "repeat(", "expand(", "pad("});
}

/// A metric that comes back from a function matters only if it can stop the training.
ValueUse follow_variables(const Lines& lines, std::size_t line, std::vector<std::string> names,
                          bool is_whole, bool is_returned) {
  const auto is_in = [&names](std::string_view text) {
    return std::ranges::any_of(names,
                               [text](const std::string& name) { return uses_value(text, name); });
  };
  if (is_in(while_around(lines, line))) return ValueUse::loop;
  for (std::size_t i = line + 1; i < std::min(lines.size(), line + lines_followed); ++i) {
    const std::string_view text = trimmed(lines[i]);
    if (starts_with_any(text, {"def ", "class "})) break;
    if (!is_in(text)) continue;
    if (is_in(condition_of(text)) && (!is_returned || may_stop(lines, i))) return ValueUse::branch;
    if (is_whole && std::ranges::any_of(names, [text](const std::string& name) {
          return sets_shape(text, name);
        })) {
      return ValueUse::shape;
    }
    if (text.starts_with("return ")) return ValueUse::returned;
    for (std::string& target : targets_of(text)) names.push_back(std::move(target));
  }
  return ValueUse::harmless;
}

ValueUse judge_statement(const ValueRead& read, const Lines& lines, std::size_t line) {
  const auto runs = [&read](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(
        read.operators, [names](const std::string& name) { return starts_with_any(name, names); });
  };
  if (runs({"one_hot", "nonzero", "masked_select", "unique", "_unique", "repeat_interleave",
            "bincount"})) {
    return ValueUse::shape;
  }
  const std::string text = statement_at(lines, line);
  if (is_check(text)) return ValueUse::harmless;
  const std::initializer_list<std::string_view> conversions{".item(",  ".tolist(", ".cpu(",
                                                            ".numpy(", "float(",   "int("};
  if (read.is_returned) {
    if (text.starts_with("return ")) return ValueUse::returned;
    if (!condition_of(text).empty() && may_stop(lines, line)) return ValueUse::branch;
    return follow_variables(lines, line, targets_of(text), false, true);
  }
  const bool is_whole = read.bytes % sizeof(std::int64_t) == 0 || find_name(text, "int") != absent;
  // One byte is a truth value.
  if (runs({"is_nonzero", "equal", "allclose"}) || has_any(condition_of(text), conversions) ||
      (read.bytes == 1 && !condition_of(text).empty())) {
    return ValueUse::branch;
  }
  if (is_whole &&
      (sets_shape(text, "item") || sets_shape(text, "tolist") || sets_shape(text, "int"))) {
    return ValueUse::shape;
  }
  if (has_any(text, conversions)) {
    if (text.starts_with("return ")) return ValueUse::returned;
    return follow_variables(lines, line, targets_of(text), is_whole, false);
  }
  // A tensor that stands for a number, as in `x[:length]`.
  const bool is_index = read.bytes == sizeof(std::int64_t) && !is_logging(text) &&
                        !has_any(text, {"f\"", "f'"}) && has_any(text, {"[:", ", :", "range("});
  return is_index ? ValueUse::shape : ValueUse::harmless;
}

}  // namespace

ValueUse judge_read(const ValueRead& read) {
  const Lines lines = lines_of(read.source);
  const std::size_t line = read.line == 0 ? lines.size() : read.line - 1;
  const ValueUse use = judge_statement(read, lines, line);
  if (use != ValueUse::branch || line >= lines.size()) return use;
  const bool is_endless =
      trimmed(lines[line]).starts_with("while ") ||
      starts_with_any(while_around(lines, line), {"while True", "while 1", "while not "});
  return is_endless ? ValueUse::loop : use;
}

}  // namespace memgauge::monitor
