#include "recorder/driver_reader.hpp"

#include <algorithm>
#include <vector>

#include "model/metadata.hpp"
#include "model/size.hpp"
#include "model/text.hpp"
#include "sensors/cuda_driver.hpp"
#include "sensors/drm.hpp"

#include "system/system.hpp"

namespace memgauge::recorder {
namespace {

/// What one round of readings can be charged, so that a slow one blinds us for 5 s at most.
constexpr std::chrono::milliseconds dearest_round{25};
/// Other processes change a GPU without any sign in ours.
constexpr std::chrono::milliseconds longest_unread_gpu{500};

bool has_no_context(std::string_view device) {
  constexpr std::string_view cuda = "cuda:";
  const auto index =
      device.starts_with(cuda) ? parse_number<int>(device.substr(cuda.size())) : std::nullopt;
  return index && sensors::lacks_cuda_context(*index);
}

}  // namespace

const sensors::Nvml& DriverReader::nvml() {
  std::call_once(nvml_loaded_, [this] { nvml_ = std::make_unique<sensors::Nvml>(nvml_library_); });
  return *nvml_;
}

sensors::Sensed<sensors::GpuMemory> DriverReader::read(DeviceId device,
                                                       std::optional<std::int64_t> pid) {
  std::unique_lock lock(*events_);
  using Text = std::optional<std::string>;
  const Text uuid(events_->metadata(device, metadata::uuid));
  const Text pci_address(events_->metadata(device, metadata::pci_address));
  const auto capacity =
      parse_number<std::uint64_t>(events_->metadata(device, metadata::capacity).value_or(""));
  const std::string name = events_->catalog()[device];
  lock.unlock();

  if (uuid) return nvml().read(*uuid, pid);
  if (pci_address || name.starts_with("xpu:")) {
    return sensors::read_drm_memory("/", system::process_id(), pci_address, capacity);
  }
  return sensors::Unknown{"memgauge reads no driver for this device"};
}

std::optional<DeviceId> DriverReader::fullest_gpu() {
  std::unique_lock lock(*events_);
  const std::size_t count = events_->ledger().state().devices.size();
  lock.unlock();
  std::optional<DeviceId> fullest;
  std::uint64_t least_free = UINT64_MAX;
  for (std::size_t i = first_accelerator; i < count; ++i) {
    const auto memory = read(static_cast<DeviceId>(i)).value;
    if (!memory || memory->free >= least_free) continue;
    fullest = static_cast<DeviceId>(i);
    least_free = memory->free;
  }
  return fullest;
}

void DriverReader::record() {
  const bool is_last = expired_.exchange(false);
  if (!is_last && !budget_.has_credit()) return;
  const auto now = std::chrono::steady_clock::now();
  const bool all = is_last || now - last_round_ > longest_unread_gpu;
  if (all) last_round_ = now;
  std::vector<DeviceId> due;
  bool needs_nvml = false;
  {
    const std::scoped_lock lock(*events_);
    const auto& devices = events_->ledger().state().devices;
    for (std::size_t i = first_accelerator; i < devices.size(); ++i) {
      const auto id = static_cast<DeviceId>(i);
      needs_nvml |= all && events_->metadata(id, metadata::uuid);
      if (devices[i].used && (all || devices[i].now.reserved > seen_[id].most_reserved)) {
        due.push_back(id);
      }
    }
  }
  // Its start is slow, but happens once, and so is not charged.
  if (needs_nvml) nvml();
  if (const auto fullest = is_last && ran_out_ && due.empty() ? fullest_gpu() : std::nullopt) {
    due.push_back(*fullest);
  }
  if (due.empty()) return;
  // By the clock, and twice over: the driver may keep the program's own calls waiting meanwhile.
  const auto start = std::chrono::steady_clock::now();
  for (const DeviceId device : due) record(device);
  budget_.spend(2 * std::min<system::CpuBudget::Clock::duration>(
                        std::chrono::steady_clock::now() - start, dearest_round));
}

void DriverReader::record(DeviceId device) {
  std::unique_lock lock(*events_);
  const std::uint64_t reserved = events_->ledger().device(device).now.reserved;
  const std::string name = events_->catalog()[device];
  lock.unlock();
  const auto set_reason = [&](std::string_view figure, const std::string& why) {
    events_->set_metadata(device, std::string(metadata::unknown_prefix).append(figure), why);
  };
  Seen& seen = seen_[device];
  const auto [memory, reason] = read(device);
  if (!memory) {
    seen.most_reserved = std::max(seen.most_reserved, reserved);
    lock.lock();
    set_reason("breakdown", reason);
    return;
  }
  // While what lies outside the allocator stays the same, so does our share of it.
  const std::uint64_t outside = saturating_sub(memory->total, memory->free + reserved);
  const bool needs_share = !seen.share || seen.share->outside != outside;
  // The allocator gets a segment a moment before it tells us, and tells us before it frees one.
  auto again = read(device, needs_share ? std::optional(system::process_id()) : std::nullopt).value;
  if (!again || (again->free != memory->free && !memory->unified)) return;
  if (needs_share && !again->own.value && reserved == 0 && has_no_context(name)) again->own = 0;
  lock.lock();
  if (reserved != events_->ledger().device(device).now.reserved) return;
  seen.most_reserved = std::max(seen.most_reserved, reserved);
  Share share = needs_share ? Share{outside, std::nullopt} : seen.share.value_or(Share{});
  if (const auto& [own, why] = again->own; needs_share && own >= reserved) {
    share.context = own.value_or(0) - reserved;
  } else if (needs_share) {
    set_reason("own", own ? "the driver lists less for this process id than PyTorch holds" : why);
  }
  seen.share = share;
  if (memory->unified) events_->set_metadata(device, metadata::unified, "1");
  // Such a GPU's figures are the host's, but its driver lists only what it has handed out.
  const std::uint64_t on_host = memory->unified ? own_host_bytes(events_->ledger().state()) : 0;
  std::optional<std::uint64_t> own;
  if (share.context) own = reserved + *share.context + on_host;
  events_->emit(event::DriverRead{device, memory->total, memory->free, own});
}

}  // namespace memgauge::recorder
