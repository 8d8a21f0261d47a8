#pragma once

#include <alloca.h>

#include "preload/file_guard/path.hpp"
#include "preload/file_guard/settings.hpp"

// Keeps the guard and the virtual GPU in the environment of every program that the job starts.
namespace memgauge::file_guard {

inline std::string_view name_in(std::string_view entry) { return before(entry, entry.find('=')); }
inline std::string_view value_in(std::string_view entry) {
  return after(entry, entry.find('=') + 1);
}

/// Calls `start` with `environment`, to which whatever the program has left out is added.
/// MEMGAUGE_GUARD_KEEP_X holds what the list X, such as LD_PRELOAD, must include.
/// It uses only the stack, because it also runs after `vfork`.
template <class Start>
auto with_guard(char* const* environment, Start start) {
  constexpr std::string_view keep = "MEMGAUGE_GUARD_KEEP_";
  if (guard_folder().empty()) return start(environment);
  std::size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  const std::string_view own = own_variables();
  const auto most_added = 2 * static_cast<std::size_t>(std::ranges::count(own, '\0'));
  auto** const entries = static_cast<char**>(alloca((count + most_added + 1) * sizeof(char*)));
  char** end = std::copy_n(environment, count, entries);

  // Of two entries with one name, the loader takes the last.
  const auto get = [&](std::string_view name) {
    std::string_view value;
    for (char** entry = entries; entry != end; ++entry) {
      if (name_in(*entry) == name) value = value_in(*entry);
    }
    return value;
  };
  const auto set = [&](const char* entry) {
    end = std::remove_if(entries, end, [=](char* old) { return name_in(old) == name_in(entry); });
    *end++ = const_cast<char*>(entry);
  };

  const bool was_cleared = get("MEMGAUGE_GUARD") != guard_folder();
  for (const char* entry = own.data(); entry < own.data() + own.size();
       entry += std::strlen(entry) + 1) {
    if (was_cleared) set(entry);
    if (!name_in(entry).starts_with(keep)) continue;
    const std::string_view ours = after(entry, keep.size());
    const std::string_view theirs = get(name_in(ours));
    if (theirs.find(value_in(ours)) != std::string_view::npos) continue;
    auto* const joined = static_cast<char*>(alloca(ours.size() + theirs.size() + 2));
    char* at = std::ranges::copy(ours, joined).out;
    if (!theirs.empty()) *at++ = ':';
    *std::ranges::copy(theirs, at).out = '\0';
    set(joined);
  }
  *end = nullptr;
  return start(entries);
}

}  // namespace memgauge::file_guard
