#include "monitor/driver_reader.hpp"

#include <algorithm>
#include <vector>

#include "model/facts.hpp"
#include "model/text.hpp"
#include "sensors/drm.hpp"

#include "system/system.hpp"

namespace memgauge::monitor {

sensors::Sensed<sensors::GpuMemory> DriverReader::read(DeviceId device) {
  auto lock = journal_->lock();
  using Text = std::optional<std::string>;
  const Text uuid(journal_->fact(device, fact::uuid));
  const Text pci_address(journal_->fact(device, fact::pci_address));
  const auto capacity =
      parse_number<std::uint64_t>(journal_->fact(device, fact::capacity).value_or(""));
  const std::string name = journal_->catalog()[device];
  lock.unlock();

  if (uuid) {
    std::call_once(nvml_loaded_, [this] { nvml_ = std::make_unique<sensors::Nvml>(); });
    return nvml_->read(*uuid, system::process_id());
  }
  if (pci_address || name.starts_with("xpu:")) {
    return sensors::read_drm_memory("/", system::process_id(), pci_address, capacity);
  }
  return sensors::Unknown{"memgauge reads no driver for this device"};
}

void DriverReader::record() {
  const auto now = std::chrono::steady_clock::now();
  const bool all = expired_.exchange(false) || now - last_round_ > std::chrono::milliseconds(500);
  if (all) last_round_ = now;
  std::vector<DeviceId> in_use;
  {
    const auto lock = journal_->lock();
    const auto& devices = journal_->ledger().state().devices;
    for (std::size_t i = first_accelerator; i < devices.size(); ++i) {
      const auto id = static_cast<DeviceId>(i);
      if (devices[i].used && (all || devices[i].now.reserved > most_reserved_[id]))
        in_use.push_back(id);
    }
  }
  for (const DeviceId device : in_use) record(device);
}

void DriverReader::record(DeviceId device) {
  auto lock = journal_->lock();
  const std::uint64_t reserved = journal_->ledger().device(device).now.reserved;
  lock.unlock();
  const auto [memory, reason] = read(device);
  // The allocator gets a segment a moment before it tells us, and tells us before it frees one.
  const auto again = read(device).value;
  lock.lock();
  const auto set_reason = [&](std::string_view figure, const std::string& why) {
    journal_->set_fact(device, std::string(fact::unknown_prefix).append(figure), why);
  };
  std::uint64_t& most = most_reserved_[device];
  if (!memory) {
    most = std::max(most, reserved);
    set_reason("breakdown", reason);
    return;
  }
  if (reserved != journal_->ledger().device(device).now.reserved || !again ||
      again->own.value != memory->own.value) {
    return;
  }
  most = std::max(most, reserved);
  std::optional<std::uint64_t> own = memory->own.value;
  if (!own) {
    set_reason("own", memory->own.reason);
  } else if (*own < reserved) {
    set_reason("own", "the driver lists less for this process id than PyTorch holds");
    own.reset();
  }
  if (memory->unified) journal_->set_fact(device, fact::unified, "1");
  journal_->emit(event::DriverRead{device, memory->total, memory->free, own});
}

}  // namespace memgauge::monitor
