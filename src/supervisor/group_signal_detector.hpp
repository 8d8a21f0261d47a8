#pragma once

#include <sys/types.h>

#include <cstdint>

namespace memgauge::supervisor {

/// Tells a signal that was sent to us alone from one that was sent to our whole process group or
/// job, which the command has then had already. Nothing in the signal says which, so the detector
/// is an idle process beside the command that blocks every signal: those that reach it stay
/// pending, where /proc shows them.
class GroupSignalDetector {
 public:
  GroupSignalDetector() { start(); }
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  GroupSignalDetector& operator=(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector() { stop(); }

  /// Waits a moment for senders that go process by process. False if there is no detector.
  bool also_received(int signal);

 private:
  void start();
  void stop();
  [[nodiscard]] std::uint64_t pending() const;

  pid_t pid_ = 0;
  /// The detector reads the other end, and so ends when we do, however we do.
  int lifeline_ = -1;
  std::uint64_t unclaimed_ = 0;
};

}  // namespace memgauge::supervisor
