#include "model/text.hpp"

#include <algorithm>
#include <system_error>

namespace memgauge {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks{" \t\r\n\0", 5};
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find(separator), text.size());
    if (length > 0) parts.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

std::string escaped(std::string_view text) {
  constexpr std::size_t longest = 300;
  constexpr std::string_view hex = "0123456789abcdef";
  std::string result;
  for (const char letter : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      result += {'\\', 'x', hex[code / 16U], hex[code % 16U]};
    } else {
      result += letter;
    }
  }
  return text.size() > longest ? result + "..." : result;
}

std::string in_quotes(std::string_view text) { return "'" + escaped(text) + "'"; }

std::string describe_errno(int code) { return lower_case(std::generic_category().message(code)); }

}  // namespace memgauge
