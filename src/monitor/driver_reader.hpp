#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "monitor/journal.hpp"
#include "sensors/gpu_memory.hpp"
#include "sensors/nvml.hpp"

namespace memgauge::monitor {

/// Asks the drivers about the GPUs that the process uses. Call without the journal's lock.
class DriverReader {
 public:
  explicit DriverReader(std::shared_ptr<Journal> journal) : journal_(std::move(journal)) {}

  sensors::Sensed<sensors::GpuMemory> read(DeviceId device);

  /// Adds a reading of each GPU in use to the journal, if the last one is old or its allocator has
  /// reserved more than at any before. Call from one thread.
  void record();
  /// Makes the last readings count as old.
  void expire() { expired_ = true; }

 private:
  void record(DeviceId device);

  std::shared_ptr<Journal> journal_;
  std::atomic<bool> expired_{false};
  std::chrono::steady_clock::time_point last_round_;
  std::map<DeviceId, std::uint64_t> most_reserved_;
  std::once_flag nvml_loaded_;
  std::unique_ptr<sensors::Nvml> nvml_;
};

}  // namespace memgauge::monitor
