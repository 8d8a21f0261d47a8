#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace memgauge::file_guard {

/// A path on the stack. The guard runs after `vfork` and in signal handlers, where malloc cannot.
class Path {
 public:
  Path() { text_[0] = '\0'; }  // NOLINT(cppcoreguidelines-pro-type-member-init)
  template <class... Parts>
  explicit Path(std::string_view first, const Parts&... rest) : Path() {
    append(first);
    (append(rest), ...);
  }
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  ~Path() = default;

  /// `part` may lie inside this path.
  void append(std::string_view part) {
    if (size_ + part.size() >= text_.size()) {
      is_too_long_ = true;
      return;
    }
    std::memmove(text_.data() + size_, part.data(), part.size());
    resize(size_ + part.size());
  }

  void assign(std::string_view text) {
    size_ = 0;
    append(text);
  }

  void resize(std::size_t size) { text_[size_ = size] = '\0'; }
  void drop_last_name() { resize(empty() ? 0 : view().rfind('/')); }

  /// For a system call to fill, followed by `resize`.
  char* data() { return text_.data(); }
  static constexpr std::size_t capacity = PATH_MAX - 1;

  /// The root is kept as the empty path, so that every name follows a slash.
  [[nodiscard]] const char* c_str() const { return empty() ? "/" : text_.data(); }
  [[nodiscard]] std::string_view view() const { return {text_.data(), size_}; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool is_too_long() const { return is_too_long_; }

 private:
  std::array<char, PATH_MAX> text_;
  std::size_t size_ = 0;
  bool is_too_long_ = false;
};

/// A number's digits, as a part of a path.
class Digits {
 public:
  explicit Digits(std::uint64_t number) { std::to_chars(text_.data(), &text_.back(), number); }
  [[nodiscard]] std::string_view view() const { return text_.data(); }

 private:
  std::array<char, 24> text_{};
};

/// Like `substr`, which would need the C++ runtime for its exception.
inline std::string_view after(std::string_view text, std::size_t count) {
  text.remove_prefix(std::min(count, text.size()));
  return text;
}

inline std::string_view before(std::string_view text, std::size_t count) {
  text.remove_suffix(text.size() - std::min(count, text.size()));
  return text;
}

/// Whether `holds` is true of any part of a list.
template <class Holds>
bool any_part(std::string_view list, char separator, Holds holds) {
  while (!list.empty()) {
    const std::string_view part = before(list, list.find(separator));
    if (holds(part)) return true;
    list = after(list, part.size() + 1);
  }
  return false;
}

inline std::string_view last_name(std::string_view path) {
  return after(path, path.rfind('/') + 1);
}

inline bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

}  // namespace memgauge::file_guard
