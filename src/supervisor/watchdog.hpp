#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>

namespace memgauge::supervisor {

/// Every process of a dry run has this variable, set to the run's scratch folder.
constexpr const char* scratch_variable = "MEMGAUGE_SCRATCH";

/// A process that is stuck in the kernel may never end, so killing is given up after five seconds.
constexpr int most_kill_rounds = 500;
constexpr std::chrono::milliseconds kill_pause{10};

/// A process that cleans up after a dry run if we are killed and cannot: it ends the run's
/// processes and removes its scratch folder. Destroying this dismisses it.
class Watchdog {
 public:
  /// Throws Error.
  explicit Watchdog(const std::filesystem::path& scratch);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { dismiss(); }

  void dismiss();

  /// Whether a child of ours is a watchdog, and so no part of the dry run.
  static bool is_one(std::int64_t pid);

 private:
  pid_t pid_ = 0;
  int pipe_ = -1;
};

}  // namespace memgauge::supervisor
