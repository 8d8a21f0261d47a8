#include "monitor/thread_slot.hpp"

#include <pthread.h>

namespace memgauge::monitor {
namespace {

constinit thread_local ThreadSlot* current_slot = nullptr;

/// A key's destructor runs after those of `thread_local` objects, and again if the slot returns.
void destroy_slot(void* pointer) {
  const std::unique_ptr<ThreadSlot> slot(static_cast<ThreadSlot*>(pointer));
  current_slot = nullptr;
  if (slot->at_thread_exit) slot->at_thread_exit(*slot->stages);
}

const pthread_key_t slot_key = []() noexcept {
  pthread_key_t key{};
  ::pthread_key_create(&key, destroy_slot);
  return key;
}();

}  // namespace

ThreadSlot& thread_slot() {
  if (current_slot == nullptr) [[unlikely]] {
    current_slot = new ThreadSlot;
    ::pthread_setspecific(slot_key, current_slot);
  }
  return *current_slot;
}

}  // namespace memgauge::monitor
