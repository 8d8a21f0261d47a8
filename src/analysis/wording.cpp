#include "analysis/wording.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

std::string fixed(double value, int decimals) {
  std::array<char, 64> digits{};
  return {
      digits.data(),
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr};
}

std::string rounded(double value) { return fixed(value, value < 10 ? 1 : 0); }

double ratio(std::uint64_t over, std::uint64_t under) {
  return static_cast<double>(over) / static_cast<double>(std::max<std::uint64_t>(under, 1));
}

}  // namespace

std::string grouped(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t at = digits.size(); at > 3;) digits.insert(at -= 3, ",");
  return digits;
}

std::string counted(std::uint64_t number, std::string_view noun, std::string_view plural) {
  std::string text = grouped(number) + " ";
  if (number == 1) return text.append(noun);
  return plural.empty() ? text.append(noun) + "s" : text.append(plural);
}

std::string how_often(std::uint64_t count) { return count == 1 ? "once" : counted(count, "time"); }

std::string format_duration(Time microseconds) {
  const double seconds = ratio(microseconds, 1'000'000);
  if (seconds < 1) return rounded(seconds * 1000) + " ms";
  if (seconds < 120) return rounded(seconds) + " s";
  return seconds < 7200 ? fixed(seconds / 60, 0) + " min" : rounded(seconds / 3600) + " h";
}

std::string format_place(const SourceLine& place) {
  const std::string name = place.file.substr(place.file.rfind('/') + 1);
  const std::size_t cell = name.rfind("Cell ");
  if (cell != std::string::npos && parse_number<unsigned>(name.substr(name.rfind(' ') + 1)))
    return name.substr(cell) + ", line " + std::to_string(place.line);
  return name + ":" + std::to_string(place.line);
}

std::string percent(std::uint64_t part, std::uint64_t whole) {
  return fixed(100 * ratio(part, whole), 0) + "%";
}

std::string times(std::uint64_t larger, std::uint64_t smaller) {
  return rounded(ratio(larger, smaller)) + " times";
}

}  // namespace memgauge::analysis
