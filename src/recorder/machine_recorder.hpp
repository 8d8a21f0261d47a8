#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "recorder/poller.hpp"
#include "recorder/recorder.hpp"

namespace memgauge::recorder {

/// Records what belongs to a job rather than to one of its processes: the PSS of its process tree,
/// /dev/shm and its cgroup. A failure costs a warning and those figures.
class MachineRecorder {
 public:
  /// `root` is "/". MEMGAUGE_LIMITS_ROOT replaces it for all but the process tree.
  MachineRecorder(const std::filesystem::path& folder, std::int64_t top_process,
                  const std::filesystem::path& root = "/");
  MachineRecorder(const MachineRecorder&) = delete;
  MachineRecorder& operator=(const MachineRecorder&) = delete;
  ~MachineRecorder() = default;

  /// Takes a last reading, which shows whether the kernel killed anything.
  void stop();

 private:
  std::shared_ptr<Recorder> recorder_;
  std::unique_ptr<Poller> limits_;
  std::unique_ptr<Poller> tree_;
};

}  // namespace memgauge::recorder
