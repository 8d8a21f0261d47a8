#include "preload/virtual_gpu/machine.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>

#include "preload/virtual_gpu/device_list.hpp"

namespace memgauge::virtual_gpu {
namespace {

template <class Number>
Number setting(const char* name, Number fallback) {
  const char* const text = std::getenv(name);
  return text == nullptr ? fallback : static_cast<Number>(std::strtoull(text, nullptr, 10));
}

Machine::State& state() {
  // Never destroyed: PyTorch frees memory after static destructors have run.
  static Machine::State* const machine = [] {
    auto* const created = new Machine::State;
    for (int index = 0; index < most_devices; ++index) created->devices.emplace_back(index);
    const auto unlock = [] { state().mutex.unlock(); };
    ::pthread_atfork([] { state().mutex.lock(); }, unlock, unlock);
    return created;
  }();
  return *machine;
}

void read_capacity(Settings& settings) {
  settings.total = setting("MEMGAUGE_VIRTUAL_TOTAL", std::uint64_t{80} << 30U);
  settings.context_bytes = setting<std::uint64_t>("MEMGAUGE_VIRTUAL_CONTEXT", 0);
}

Settings& stored_settings() {
  static Settings* const values = [] {
    const char* const name = std::getenv("MEMGAUGE_VIRTUAL_GPU");
    auto* const created = new Settings{
        .name = std::string(name == nullptr ? "GPU" : name) + " (virtual)",
        .count = std::clamp(setting("MEMGAUGE_VIRTUAL_COUNT", 1), 1, most_devices),
        .other_processes = setting<std::uint64_t>("MEMGAUGE_VIRTUAL_OTHER_PROCESSES", 0),
        .major = setting("MEMGAUGE_VIRTUAL_MAJOR", 9),
        .minor = setting("MEMGAUGE_VIRTUAL_MINOR", 0),
        .multiprocessors = setting("MEMGAUGE_VIRTUAL_MULTIPROCESSORS", 132),
        .event_lag = setting("MEMGAUGE_VIRTUAL_EVENT_LAG", 0)};
    read_capacity(*created);
    return created;
  }();
  return *values;
}

}  // namespace

const Settings& settings() { return stored_settings(); }

/// For a trial that was forked from a process with another capacity. It has only one thread.
VIRTUAL_API void memgauge_virtual_read_capacity() { read_capacity(stored_settings()); }

std::uint64_t Device::used() const {
  return charged + (has_context ? settings().context_bytes : 0);
}

std::uint64_t Device::free() const {
  return settings().total - std::min(settings().total, used() + settings().other_processes);
}

bool Device::charge(std::uint64_t bytes) {
  if (bytes > free()) return false;
  charged += bytes;
  return true;
}

std::array<unsigned char, 16> Device::uuid() const {
  return {'m', 'e', 'm', 'g', 'a', 'u', 'g', 'e',
          0,   0,   0,   0,   0,   0,   0,   static_cast<unsigned char>(index)};
}

Machine::Machine() : state_(&state()), lock_(state_->mutex) {}

const std::vector<int>& Machine::visible_indexes() const {
  std::optional<std::vector<int>>& visible = state_->visible;
  if (!visible) visible = DeviceList().visible;
  return *visible;
}

int Machine::visible_count() const { return static_cast<int>(visible_indexes().size()); }

Device* Machine::visible(int ordinal) const {
  if (ordinal < 0 || ordinal >= visible_count()) return nullptr;
  return &state_->devices[static_cast<std::size_t>(
      visible_indexes()[static_cast<std::size_t>(ordinal)])];
}

Device& Machine::in_use() const {
  Device* const current = visible(current_ordinal());
  Device& device = current != nullptr ? *current : state_->devices.front();
  device.has_context = true;
  return device;
}

std::optional<int> Machine::ordinal_at(std::uint64_t address) const {
  if (address < first_device_address) return std::nullopt;
  const auto index = static_cast<int>((address - first_device_address) / addresses_per_device);
  return static_cast<int>(std::ranges::find(visible_indexes(), index) - visible_indexes().begin());
}

int& current_ordinal() {
  constinit thread_local int ordinal = 0;
  return ordinal;
}

int& last_error() {
  constinit thread_local int error = 0;
  return error;
}

}  // namespace memgauge::virtual_gpu
