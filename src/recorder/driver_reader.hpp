#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "recorder/event_stream.hpp"
#include "sensors/gpu_memory.hpp"
#include "sensors/nvml.hpp"
#include "system/cpu_budget.hpp"

namespace memgauge::recorder {

/// Asks the drivers about the GPUs that the process uses. Call without the event stream's lock.
class DriverReader {
 public:
  explicit DriverReader(std::shared_ptr<EventStream> events,
                        std::string nvml_library = "libnvidia-ml.so.1")
      : events_(std::move(events)), nvml_library_(std::move(nvml_library)) {}

  /// With `pid`, that process's share as well.
  sensors::Sensed<sensors::GpuMemory> read(DeviceId device, std::optional<std::int64_t> pid = {});

  /// Adds a reading of each GPU in use to the event stream, if the last one is old or its allocator
  /// has reserved more than at any before. Call from one thread.
  void record();
  /// Makes the last readings count as old. A process that `ran_out` before it held anything on a
  /// GPU gets a reading of the fullest.
  void expire(bool ran_out) {
    ran_out_ = ran_out;
    expired_ = true;
  }

 private:
  /// The process's memory outside the allocator, when the device last had `outside` bytes there.
  struct Share {
    std::uint64_t outside = 0;
    std::optional<std::uint64_t> context;
  };
  struct Seen {
    std::uint64_t most_reserved = 0;
    std::optional<Share> share;
  };

  const sensors::Nvml& nvml();
  std::optional<DeviceId> fullest_gpu();
  void record(DeviceId device);

  /// Enough to follow the allocator's growth in the first steps.
  static constexpr std::chrono::milliseconds head_start{100};

  std::shared_ptr<EventStream> events_;
  std::string nvml_library_;
  std::atomic<bool> expired_{false};
  std::atomic<bool> ran_out_{false};
  std::chrono::steady_clock::time_point last_round_;
  std::map<DeviceId, Seen> seen_;
  system::CpuBudget budget_{head_start};
  std::once_flag nvml_loaded_;
  std::unique_ptr<sensors::Nvml> nvml_;
};

}  // namespace memgauge::recorder
