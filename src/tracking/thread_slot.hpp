#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tracking/stage_tracker.hpp"

namespace memgauge::tracking {

/// A thread's share of one tracker.
struct ThreadSlot {
  std::uint64_t tracker_serial = 0;
  std::shared_ptr<ThreadStages> stages;
  std::function<void(ThreadStages&)> at_thread_exit;
};

/// The calling thread's slot. It can be used even while the thread's own destructors free tensors.
ThreadSlot& thread_slot();

}  // namespace memgauge::tracking
