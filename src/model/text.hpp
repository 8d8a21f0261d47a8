#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memgauge {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

/// The non-empty parts of `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Valid UTF-8 without control characters: those, and bytes that are not UTF-8, become `\xNN`.
std::string printable(std::string_view text);

/// Somebody else's text, shortened and safe inside a one-line message.
std::string escaped(std::string_view text);
std::string in_quotes(std::string_view text);

/// The system's words for an `errno` value.
std::string describe_errno(int code);

/// The number that is the whole of `text`.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const first = text.data();
  const char* const last = first + text.size();
  const auto [stop, error] = std::from_chars(first, last, value);
  if (error != std::errc{} || stop != last) return std::nullopt;
  return value;
}

}  // namespace memgauge
