#pragma once

#include "system/system.hpp"

namespace memgauge::system {

/// While this lives, the thread's files are the real ones, even under the file guard.
class OwnOutput {
 public:
  OwnOutput() { suspend_guard(1); }
  OwnOutput(const OwnOutput&) = delete;
  OwnOutput& operator=(const OwnOutput&) = delete;
  ~OwnOutput() { suspend_guard(-1); }

 private:
  /// Looked up as the core loads: later, the loader's lock might be held across a fork.
  static inline auto* const suspend =
      reinterpret_cast<void (*)(int)>(system::find_loaded_symbol("memgauge_guard_suspend"));

  static void suspend_guard(int change) {
    if (suspend != nullptr) suspend(change);
  }
};

}  // namespace memgauge::system
