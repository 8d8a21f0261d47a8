#pragma once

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

  /// Adds a reading of each GPU in use to the journal.
  void record();

 private:
  void record(DeviceId device);

  std::shared_ptr<Journal> journal_;
  std::once_flag nvml_loaded_;
  std::unique_ptr<sensors::Nvml> nvml_;
};

}  // namespace memgauge::monitor
