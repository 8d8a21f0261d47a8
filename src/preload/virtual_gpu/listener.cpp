#include "preload/virtual_gpu/listener.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "preload/virtual_gpu/machine.hpp"

namespace memgauge::virtual_gpu {
namespace {

constexpr int not_supported = 801;

std::atomic<void (*)(Notification, const char*, std::uint64_t)> listener{nullptr};
std::atomic<void (*)(const MemoryAccess&)> watcher{nullptr};

std::array<std::atomic<const char*>, 128> missing_names{};

template <std::size_t Slot>
int fail_by_name() {
  tell(Notification::missing_call, missing_names[Slot]);
  return not_supported;
}

template <std::size_t... Slots>
constexpr auto make_failures(std::index_sequence<Slots...> /*slots*/) {
  return std::array{fail_by_name<Slots>...};
}

}  // namespace

void tell(Notification notification, const char* name, std::uint64_t number) {
  if (auto* const listen = listener.load(std::memory_order_relaxed))
    listen(notification, name, number);
}

void tell_estimate(const char* library, std::uint64_t bytes) {
  {
    const Machine machine;
    std::uint64_t& largest = machine->estimates[library];
    bytes = largest = std::max(largest, bytes);
  }
  tell(Notification::library_guessed, library, bytes);
}

void tell(const MemoryAccess& access) {
  if (auto* const watch = watcher.load(std::memory_order_relaxed)) watch(access);
}

bool is_memory_watched() { return watcher.load(std::memory_order_relaxed) != nullptr; }

void* missing_driver_call(const char* name) {
  static constexpr auto failures = make_failures(std::make_index_sequence<missing_names.size()>());
  static std::atomic<std::size_t> used{0};
  const std::size_t slot = std::min(used++, failures.size() - 1);
  missing_names[slot] = slot + 1 < failures.size() ? ::strdup(name) : "a call of the CUDA driver";
  return reinterpret_cast<void*>(failures[slot]);
}

VIRTUAL_API void memgauge_virtual_listen(void (*listen)(Notification, const char*, std::uint64_t)) {
  listener = listen;
}

VIRTUAL_API void memgauge_virtual_watch(void (*watch)(const MemoryAccess&)) { watcher = watch; }

}  // namespace memgauge::virtual_gpu
