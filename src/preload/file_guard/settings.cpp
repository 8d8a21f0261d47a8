#include "preload/file_guard/settings.hpp"

#include <cstdlib>

#include "preload/file_guard/kernel.hpp"

namespace memgauge::file_guard {
namespace {

/// Copied, because the program may clear its environment.
struct Settings {
  Settings() {
    const char* const folder = std::getenv("MEMGAUGE_GUARD");
    if (folder == nullptr || *folder != '/') return;
    guard.assign(folder);
    overlay.assign(Path(folder, "/files").view());
    state.assign(Path(folder, "/state").view());
    for (char* const* entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text(*entry, std::strlen(*entry) + 1);
      if (!text.starts_with("MEMGAUGE_") || size + text.size() > variables.size()) continue;
      std::ranges::copy(text, variables.data() + size);
      size += text.size();
    }
  }

  Path guard;
  Path overlay;
  Path state;
  std::array<char, 65536> variables;
  std::size_t size = 0;
};

const Settings& settings() {
  static const Settings values;
  return values;
}

/// Before the program has threads. Another library's constructor may still come first.
[[gnu::constructor]] void read_settings() { settings(); }

[[gnu::tls_model("initial-exec")]] constinit thread_local int suspensions = 0;

}  // namespace

std::string_view guard_folder() { return settings().guard.view(); }
std::string_view overlay_folder() { return settings().overlay.view(); }
std::string_view state_folder() { return settings().state.view(); }
std::string_view own_variables() { return {settings().variables.data(), settings().size}; }

std::string_view own_variable(std::string_view name) {
  std::string_view value;
  any_part(own_variables(), '\0', [&](std::string_view entry) {
    if (before(entry, entry.find('=')) == name) value = after(entry, name.size() + 1);
    return !value.empty();
  });
  return value;
}

bool is_guarding() { return suspensions == 0 && !guard_folder().empty(); }

void note_withheld(std::string_view kind, std::string_view target) {
  const int error_before = errno;
  const Path line(kind, "\t", target, "\t", program_invocation_short_name, "\n");
  const int list = kernel::open(Path(state_folder(), "/withheld").c_str(), O_WRONLY | O_APPEND);
  if (list >= 0) {
    kernel::call(SYS_write, list, line.c_str(), line.view().size());
    ::close(list);
  }
  errno = error_before;
}

/// The calling thread's files are the real ones between a call with 1 and one with -1.
REPLACES(int, memgauge_guard_suspend, int change) { return suspensions += change; }

REPLACES(void, memgauge_guard_note_withheld, const char* kind, const char* target) {
  note_withheld(kind, target);
}

}  // namespace memgauge::file_guard
