#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "recorder/device_tracker.hpp"
#include "recorder/event_stream.hpp"
#include "system/cpu_budget.hpp"

namespace memgauge::recorder {

/// Feeds the process's RSS to the event stream as the device "host".
///
/// When the kernel's high-water mark has risen since the last sample, it gives the exact peak in
/// between, however short. Below that mark, a peak is seen only if a sample meets it.
class HostSampler {
 public:
  HostSampler(EventStream& events, const DeviceTracker& devices, std::filesystem::path process);
  HostSampler(const HostSampler&) = delete;
  HostSampler& operator=(const HostSampler&) = delete;
  ~HostSampler();

  void sample_now() { sample(0); }

  /// The thread samples only while somebody holds it.
  void hold();
  void release();

 private:
  void run();
  void sample(std::uint64_t smallest_change);
  void read_slow_gauges();
  void read_for_bare_kernel(bool is_forked);

  /// A worker may live for only seconds, and needs several slow readings in that time.
  static constexpr std::chrono::milliseconds head_start{400};
  static constexpr std::chrono::milliseconds shortest_slow_interval{100};

  EventStream* events_;
  const DeviceTracker* devices_;
  std::filesystem::path process_;

  /// Held from reading to emitting, so that a sample cannot land on the wrong side of an edge.
  std::mutex sample_mutex_;
  std::uint64_t emitted_ = 0;
  std::uint64_t high_water_ = 0;
  std::atomic<std::uint64_t> other_anonymous_{0};
  /// Where the kernel does not give anonymous memory, it is the rest less this slower reading.
  std::optional<std::uint64_t> mapped_;
  std::atomic<bool> is_bare_{false};

  /// Only the thread uses these.
  system::CpuBudget budget_{head_start};
  system::CpuBudget::Clock::time_point born_ = system::CpuBudget::Clock::now();
  system::CpuBudget::Clock::time_point next_slow_reading_ = born_ + shortest_slow_interval;
  std::uint64_t anonymous_at_malloc_reading_ = 0;

  std::mutex mutex_;
  std::condition_variable wanted_;
  int holders_ = 0;
  bool asleep_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace memgauge::recorder
