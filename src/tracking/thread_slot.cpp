#include "tracking/thread_slot.hpp"

#include "system/system.hpp"

namespace memgauge::tracking {
namespace {

constinit thread_local ThreadSlot* current_slot = nullptr;

/// Runs again if the slot returns.
void destroy_slot(void* pointer) {
  const std::unique_ptr<ThreadSlot> slot(static_cast<ThreadSlot*>(pointer));
  current_slot = nullptr;
  if (slot->at_thread_exit) slot->at_thread_exit(*slot->stages);
}

}  // namespace

ThreadSlot& thread_slot() {
  if (current_slot == nullptr) [[unlikely]] {
    current_slot = new ThreadSlot;
    system::at_thread_exit(destroy_slot, current_slot);
  }
  return *current_slot;
}

}  // namespace memgauge::tracking
