#pragma once

#include <algorithm>
#include <cstdint>

#include "model/size.hpp"
#include "monitor/monitor.hpp"

namespace memgauge::testing {

/// Training steps of 1,000 events each, whose every level can be worked out from its place alone.
class BusyJob {
 public:
  static constexpr std::uint64_t blocks = 500;

  struct Plan {
    /// In this step, counted from 0, one block is a GiB larger, for the length of one event.
    std::uint64_t spike_step = UINT64_MAX;
    /// Kept in each step, in one more event.
    std::uint64_t leak = 0;

    [[nodiscard]] std::uint64_t size_of(std::uint64_t step, std::uint64_t block) const {
      const bool spikes = step == spike_step && block == blocks - 1;
      return ((1 + (block % 7) + (step % 3)) * 64 * kib) + (spikes ? gib : 0);
    }
  };

  BusyJob(monitor::Monitor& monitor, Plan plan) : monitor_(&monitor), plan_(plan) {}

  void run_step() {
    const StageId stage = monitor_->begin_watch(false);
    for (std::uint64_t i = 0; i < blocks; ++i) allocate(i * 2 * gib, plan_.size_of(step_, i));
    for (std::uint64_t i = blocks; i-- > 0;) {
      monitor_->observe(probes::Freed{gpu, false, base + (i * 2 * gib)});
      level_ -= plan_.size_of(step_, i);
      ++events_;
    }
    monitor_->end_stage(stage);
    if (plan_.leak > 0) allocate((blocks * 2 * gib) + (step_ * plan_.leak), plan_.leak);
    monitor_->tracker().mark_step();
    ++step_;
  }

  [[nodiscard]] std::uint64_t peak() const { return peak_; }
  [[nodiscard]] std::uint64_t events() const { return events_; }

 private:
  static constexpr probes::TorchDevice gpu{probes::TorchDevice::cuda_type, 0};
  static constexpr std::uint64_t base = gib;

  void allocate(std::uint64_t offset, std::uint64_t size) {
    monitor_->observe(probes::Allocated{
        .device = gpu, .address = base + offset, .size = size, .requested = size});
    peak_ = std::max(peak_, level_ += size);
    ++events_;
  }

  monitor::Monitor* monitor_;
  Plan plan_;
  std::uint64_t step_ = 0;
  std::uint64_t level_ = 0;
  std::uint64_t peak_ = 0;
  std::uint64_t events_ = 0;
};

}  // namespace memgauge::testing
