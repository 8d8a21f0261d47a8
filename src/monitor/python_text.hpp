#pragma once

#include <cctype>
#include <string_view>

// Rough readings of Python's source, which parse nothing.
namespace memgauge::monitor {

constexpr auto absent = std::string_view::npos;

inline bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Where `name` stands as a whole word.
inline std::size_t find_name(std::string_view text, std::string_view name, std::size_t from = 0) {
  for (std::size_t at = text.find(name, from); at != absent; at = text.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || !is_name_letter(text[at - 1])) &&
        (end == text.size() || !is_name_letter(text[end]))) {
      return at;
    }
  }
  return absent;
}

}  // namespace memgauge::monitor
