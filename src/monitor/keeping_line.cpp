#include "monitor/keeping_line.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <sstream>
#include <utility>

#include "model/text.hpp"
#include "monitor/python_text.hpp"
#include "recorder/cell_sources.hpp"
#include "sensors/kernel_text.hpp"

namespace memgauge::monitor {
namespace {

/// A longer one is data, not a statement that somebody wrote.
constexpr std::size_t longest_line = 1000;
/// A tensor is usually kept after it is made.
constexpr std::uint32_t earlier_line_penalty = 3;

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != absent; }

/// What follows any subscripts at the start of `text`.
std::string_view skip_subscripts(std::string_view text) {
  std::size_t at = 0;
  for (int depth = 0; at < text.size() && (depth > 0 || text[at] == '['); ++at) {
    depth += (text[at] == '[' ? 1 : 0) - (text[at] == ']' ? 1 : 0);
  }
  return trimmed(text.substr(at));
}

/// The start and end of the statement around `at`. Empty inside a block, which may not run.
std::optional<std::pair<std::size_t, std::size_t>> statement_around(std::string_view code,
                                                                    std::size_t at) {
  std::size_t start = code.rfind('\n', at) + 1;
  if (!is_name_letter(code[start])) return std::nullopt;
  std::size_t end = start;
  for (int depth = 0; end < code.size(); ++end) {
    const char letter = code[end];
    depth += (is_one_of(letter, "([{") ? 1 : 0) - (is_one_of(letter, ")]}") ? 1 : 0);
    if (depth == 0 && end < at && is_one_of(letter, ":#")) return std::nullopt;
    const bool is_continued = end + 1 < code.size() && is_one_of(code[end + 1], " \t)]}");
    if (letter == '\n' ? is_continued : letter != ';' || depth != 0) continue;
    if (end > at) break;
    start = end + 1;
  }
  return std::pair(start, end);
}

std::string source_of(const std::string& file) {
  if (const auto text = text_of_cell(file)) return std::string(*text);
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) ? sensors::read_text(file).value_or("")
                                                         : "";
}

}  // namespace

std::optional<std::string_view> text_of_cell(std::string_view file) {
  const recorder::CellSource* const cell = recorder::find_cell(file);
  return cell == nullptr ? std::nullopt : std::optional<std::string_view>(cell->text);
}

bool adds_to(std::string_view line, std::string_view variable) {
  constexpr std::array growing{"+=",    ".append(", ".appendleft(", ".extend(",    ".add(",
                               ".put(", ".insert(", ".update(",     ".setdefault("};
  line = line.substr(0, line.find('#'));
  const std::size_t assignment = line.find(" = ");
  for (std::size_t at = find_name(line, variable); at != absent;
       at = find_name(line, variable, at + 1)) {
    const std::string_view after = line.substr(at + variable.size());
    const std::string_view rest = skip_subscripts(after);
    if (std::ranges::any_of(growing, [rest](const char* way) { return rest.starts_with(way); })) {
      return true;
    }
    if (assignment == absent || at > assignment) continue;
    if (after.starts_with('[') && rest.starts_with("= ")) return true;
    if (find_name(line, variable, assignment) != absent) return true;
  }
  return false;
}

bool assigns_to(std::string_view line, std::string_view variable) {
  const std::size_t assignment = line.substr(0, line.find('#')).find(" = ");
  return assignment != absent && find_name(line, variable) < assignment;
}

bool is_about_to_be_replaced(std::string_view code, std::uint32_t running_line,
                             std::string_view variable) {
  const std::size_t at = find_name(code, variable);
  const auto range = at == absent ? std::nullopt : statement_around(code, at);
  if (!range) return false;
  const auto [start, end] = *range;
  const std::string_view statement = code.substr(start, end - start);
  const std::size_t equals = statement.find('=');
  const auto is_in_targets = [](char letter) {
    return is_name_letter(letter) || letter == ',' || letter == ' ';
  };
  return equals != absent && at < start + equals && !statement.substr(equals).starts_with("==") &&
         std::ranges::all_of(statement.substr(0, equals), is_in_targets) &&
         find_name(statement, variable, equals) == absent &&
         std::cmp_less_equal(running_line, std::ranges::count(code.substr(0, end), '\n') + 1);
}

bool makes_link(std::string_view line, std::string_view name) {
  const std::size_t at = find_name(line.substr(0, line.find('#')), name);
  return at != absent && at > 0 && line[at - 1] == '.' && !calls(line, name);
}

bool mentions(std::string_view line, std::string_view name) {
  return find_name(line.substr(0, line.find('#')), name) != absent;
}

bool calls(std::string_view line, std::string_view function) {
  const std::size_t at = find_name(line.substr(0, line.find('#')), function);
  return at != absent && line.substr(at + function.size()).starts_with('(') &&
         !mentions(line, "def");
}

bool calls_eval(std::string_view line, std::string_view variable) {
  return mentions(line, variable) && calls(line, "eval");
}

bool registers_hook(std::string_view line, std::string_view ending) {
  line = line.substr(0, line.find('#'));
  const std::size_t at = line.find(".register_");
  return at != absent && line.substr(at, line.find('(', at) - at).ends_with(ending);
}

std::optional<SourceLine> find_keeping_line(std::span<const SourceLine> anchors,
                                            std::string_view variable, decltype(adds_to)* matches) {
  std::map<std::string, std::vector<const SourceLine*>> by_file;
  for (const SourceLine& anchor : anchors) by_file[anchor.file].push_back(&anchor);
  std::optional<SourceLine> best;
  std::uint32_t least = UINT32_MAX;
  for (const auto& [file, nearby] : by_file) {
    if (variable.empty()) continue;
    std::istringstream source(source_of(file));
    std::uint32_t number = 1;
    for (std::string line; std::getline(source, line); ++number) {
      if (line.size() > longest_line || !matches(line, variable)) continue;
      for (const SourceLine* anchor : nearby) {
        const std::uint32_t distance = number >= anchor->line
                                           ? number - anchor->line
                                           : earlier_line_penalty * (anchor->line - number);
        if (distance < least) best = {file, number, ""};
        least = std::min(least, distance);
      }
    }
  }
  return best;
}

}  // namespace memgauge::monitor
