#include "monitor/value_reads.hpp"

#include <vector>

#include "model/text.hpp"
#include "monitor/python_text.hpp"

namespace memgauge::monitor {
namespace {

constexpr std::size_t longest_statement = 6;
/// How far a variable is followed from its assignment.
constexpr std::size_t lines_followed = 15;

using Lines = std::vector<std::string_view>;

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

bool sets_shape(std::string_view text, std::string_view name) {
  const std::size_t at = find_name(text, name);
  if (at == absent || has_any(text, {"print(", "log"})) return false;
  const std::string_view before = trimmed(text.substr(0, at));
  const bool in_slice =
      before.rfind('[') + 1 > before.rfind(']') + 1 &&
      (before.ends_with(':') || trimmed(text.substr(at + name.size())).starts_with(':'));
  return in_slice || has_any(before, {"range(", "split(", "zeros(", "ones(", "empty(", "full(",
                                      "randn(", "rand(", "view(", "reshape(", "narrow(", "topk(",
                                      "repeat(", "expand(", "pad("});
}

ValueUse follow_variable(const Lines& lines, std::size_t line, std::string_view name,
                         bool is_whole) {
  if (find_name(while_around(lines, line), name) != absent) return ValueUse::loop;
  for (std::size_t i = line + 1; i < std::min(lines.size(), line + lines_followed); ++i) {
    const std::string_view text = trimmed(lines[i]);
    if (text.starts_with("def ")) break;
    if (find_name(condition_of(text), name) != absent) return ValueUse::branch;
    if (is_whole && sets_shape(text, name)) return ValueUse::shape;
  }
  return ValueUse::harmless;
}

ValueUse judge_statement(const ValueRead& read, const Lines& lines, std::size_t line) {
  const auto runs = [&read](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(
        read.operators, [names](const std::string& name) { return starts_with_any(name, names); });
  };
  if (runs({"nonzero", "masked_select", "unique", "_unique", "repeat_interleave", "bincount"})) {
    return ValueUse::shape;
  }
  const std::string text = statement_at(lines, line);
  if (is_check(text)) return ValueUse::harmless;
  const std::initializer_list<std::string_view> conversions{".item(",  ".tolist(", ".cpu(",
                                                            ".numpy(", "float(",   "int("};
  const bool is_whole = read.bytes % sizeof(std::int64_t) == 0;
  // One byte is a truth value.
  if (runs({"is_nonzero", "equal", "allclose"}) || has_any(condition_of(text), conversions) ||
      (read.bytes == 1 && !condition_of(text).empty())) {
    return ValueUse::branch;
  }
  if (is_whole &&
      (sets_shape(text, "item") || sets_shape(text, "tolist") || sets_shape(text, "int"))) {
    return ValueUse::shape;
  }
  const std::size_t assignment = text.find(" = ");
  if (assignment != absent && has_any(text, conversions)) {
    return follow_variable(lines, line, std::string_view(text).substr(0, assignment), is_whole);
  }
  // A tensor that stands for a number, as in `x[:length]`.
  const bool is_index = read.bytes == sizeof(std::int64_t) && !has_any(text, conversions) &&
                        !has_any(text, {"print(", "log", "f\"", "f'"}) &&
                        has_any(text, {"[:", ", :", "range("});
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
