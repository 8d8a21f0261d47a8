#include "recorder/device_tracker.hpp"

#include <algorithm>

#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::recorder {

DeviceId DeviceTracker::id_of(probes::TorchDevice device) {
  if (device.type == probes::TorchDevice::cpu_type) return DeviceId::cpu;
  if (device.type == probes::TorchDevice::pinned_type) return DeviceId::pinned;
  auto& ids = gpu_ids_[device.type == probes::TorchDevice::xpu_type ? 1 : 0];
  DeviceId& id = ids[device.unsigned_index()];
  if (id == DeviceId::process) id = events_->catalog().intern_device(device.name());
  return id;
}

BlockState DeviceTracker::state_of(BlockId block) const {
  const auto& blocks = events_->ledger().state().blocks;
  return index_of(block) < blocks.size() ? blocks[index_of(block)].state : BlockState::unused;
}

void DeviceTracker::retire(BlockId block) {
  if (state_of(block) == BlockState::live) events_->emit(event::Free{block});
  if (state_of(block) == BlockState::pending) events_->emit(event::Reusable{block});
  block_numbers_.give_back(block);
}

void DeviceTracker::correct(DeviceId device, Level level, bool must_match) {
  const Level ours = events_->ledger().device(device).now;
  events_->emit(event::Totals{device, level, level});
  tracker_->expect_counters();
  if (!must_match || uses_counters(device) || events_->is_frozen()) return;
  use_counters(device);
  const std::string warning =
      "the hooks on " + events_->catalog()[device] +
      " disagreed with PyTorch's counters (allocated " + std::to_string(ours.allocated) +
      " against " + std::to_string(level.allocated) + ", reserved " +
      std::to_string(ours.reserved) + " against " + std::to_string(level.reserved) +
      "), so its figures come from the counters";
  events_->set_metadata(device, std::string(metadata::notice_prefix) + "fallback", warning);
  events_->warn_later(warning);
}

void DeviceTracker::allocate(const tracking::Allocation& call, DeviceId device, SiteId site,
                             TextId stage) {
  const BlockId block = block_numbers_.take();
  const auto [at, added] = tracked(device).blocks.try_emplace(call.address, block);
  if (!added) retire(std::exchange(at.value(), block));  // Its free was never seen.
  if (call.totals_kind != probes::TotalsKind::none) {
    const Level before{saturating_sub(call.totals.allocated, call.size), call.totals.reserved};
    reconcile(device, with_uncached(device, before),
              call.totals_kind == probes::TotalsKind::must_match);
  }
  if (call.uncached) [[unlikely]] {
    tracked(device).uncached[call.address] = call.size;
    tracked(device).uncached_bytes += call.size;
    events_->emit(event::SegmentAdd{device, site, call.address, call.size});
  }
  if (call.shared) shared_cpu_bytes_ += call.size;
  const std::uint64_t address = device == DeviceId::cpu ? 0 : call.address;
  events_->emit(event::Allocate{block, device, site, address, call.size, call.requested, stage});
  if (running_operator_ != TextId::none && device != DeviceId::pinned) [[unlikely]] {
    events_->emit(event::Described{block, running_operator_});
  }
}

void DeviceTracker::on(const tracking::UncachedFree& call) {
  for (std::size_t i = first_accelerator; i < devices_.size(); ++i) {
    const auto at = devices_[i].uncached.find(call.address);
    if (at == devices_[i].uncached.end()) continue;
    const std::uint64_t size = at->second;
    devices_[i].uncached.erase_fast(at);
    devices_[i].uncached_bytes -= size;
    free(static_cast<DeviceId>(i), {.address = call.address, .collection = call.collection});
    events_->emit(event::SegmentRemove{static_cast<DeviceId>(i), call.address, size});
  }
}

void DeviceTracker::free(DeviceId device, const tracking::Free& call) {
  auto& blocks = tracked(device).blocks;
  const auto at = blocks.find(call.address);
  if (at != blocks.end() && state_of(at->second) == BlockState::live) {
    if (device == DeviceId::cpu && events_->catalog()[block_of(at->second).site].shared) {
      shared_cpu_bytes_ = saturating_sub(shared_cpu_bytes_, block_of(at->second).size);
    }
    if (call.collection != 0) events_->emit(event::Collected{at->second, call.collection});
    events_->emit(event::Free{at->second, call.pending});
    if (!call.pending) {
      block_numbers_.give_back(at->second);
      blocks.erase_fast(at);
    }
  }
  if (call.totals_kind != probes::TotalsKind::none) {
    reconcile(device, with_uncached(device, call.totals),
              call.totals_kind == probes::TotalsKind::must_match);
  }
}

void DeviceTracker::on(const probes::BecameReusable& call) {
  auto& blocks = tracked(id_of(call.device)).blocks;
  const auto at = blocks.find(call.address);
  if (at == blocks.end() || state_of(at->second) != BlockState::pending) return;
  retire(at->second);
  blocks.erase_fast(at);
}

std::optional<BlockId> DeviceTracker::live_block_at(std::uint64_t address) const {
  for (const Tracked& device : devices_) {
    const auto at = device.blocks.find(address);
    if (at != device.blocks.end() && state_of(at->second) == BlockState::live) return at->second;
  }
  return std::nullopt;
}

void DeviceTracker::on(const probes::UsedOnStream& call) {
  // The stream may be another device's.
  if (const auto block = live_block_at(call.address))
    events_->emit(event::StreamUse{*block, call.stream});
}

void DeviceTracker::assign_use(std::uint64_t address, Use use, TextId module) {
  const auto block = live_block_at(address);
  if (!block) return;
  Site site = events_->catalog()[block_of(*block).site];
  if (site.use != Use::unknown) return;
  site.use = use;
  if (module != TextId::none || use == Use::workspace) site.module = module;
  events_->emit(event::Reassign{*block, events_->catalog().intern(site)});
}

void DeviceTracker::describe(std::uint64_t address, TextId made_by, TextId type) {
  const auto block = live_block_at(address);
  if (block && block_of(*block).type == TextId::none)
    events_->emit(event::Described{*block, made_by, type});
}

void DeviceTracker::note_read(std::uint64_t address) {
  const auto block = live_block_at(address);
  if (block && events_->catalog()[block_of(*block).site].use == Use::unknown)
    events_->emit(event::Read{*block});
}

std::uint64_t DeviceTracker::private_cpu_bytes() const {
  return saturating_sub(events_->ledger().device(DeviceId::cpu).now.allocated, shared_cpu_bytes_);
}

void DeviceTracker::on(const probes::SegmentRemoved& call) {
  events_->emit(event::SegmentRemove{id_of(call.device), call.address, call.size});
}

void DeviceTracker::on(const probes::ReservedRead& call) {
  const DeviceId device = id_of(call.device);
  reconcile(device, {events_->ledger().device(device).now.allocated, call.bytes}, false);
}

void DeviceTracker::on(const probes::RanOut& call, DeviceId device, SiteId site, TextId stage) {
  ++tracked(device).ooms;
  events_->emit(event::OutOfMemory{device, site, call.size, call.device_free, stage});
}

void DeviceTracker::take_counters(DeviceId device, const Counters& counters,
                                  std::uint64_t change_mark) {
  Tracked& state = tracked(device);
  const bool was_reset = counters.retries < state.retry_counter;
  const std::uint64_t retries = counters.retries - (was_reset ? 0 : state.retry_counter);
  state.retry_counter = counters.retries;
  state.retries += retries;
  if (retries > 0) {
    events_->emit(event::Retries{device, retries});
    events_->set_metadata(device, std::string(metadata::estimate_prefix) + "retry_times",
                          "retries are counted exactly, but noted at the next step or stage edge");
  }
  state.ooms = std::max(state.ooms, counters.ooms);
  // Another thread allocated meanwhile, so the counters are already out of date.
  if (change_mark != tracker_->change_mark() && (!state.counted || !state.blocks.empty())) return;

  const Level ours = events_->ledger().device(device).now;
  const Level now = with_uncached(device, counters.now);
  if (!state.counted) {
    // Without a tracer, a fall in reserved bytes is news rather than a fault.
    reconcile(device, now, ours.allocated != now.allocated);
    if (!state.counted) return;
  }
  // A peak counter that has moved, up or by a reset, reached its value since we last read it.
  const Level counter = counters.peak.value_or(counters.now);
  Level peak = now;
  if (counter.allocated != state.peak_counter.allocated) peak.allocated = counter.allocated;
  if (counter.reserved != state.peak_counter.reserved) peak.reserved = counter.reserved;
  state.peak_counter = counter;
  if (ours != now || peak != now) events_->emit(event::Totals{device, now, peak});
}

void DeviceTracker::peak_counter_was_reset(DeviceId device) {
  tracked(device).peak_counter = events_->ledger().device(device).now;
}

void DeviceTracker::use_counters(DeviceId device) {
  tracked(device).counted = true;
  events_->set_metadata(device, metadata::source, "counters");
}

bool DeviceTracker::uses_counters(DeviceId device) const {
  return index_of(device) < devices_.size() && devices_[index_of(device)].counted;
}

std::uint64_t DeviceTracker::retries(DeviceId device) const {
  return index_of(device) < devices_.size() ? devices_[index_of(device)].retries : 0;
}

std::uint64_t DeviceTracker::ooms(DeviceId device) const {
  return index_of(device) < devices_.size() ? devices_[index_of(device)].ooms : 0;
}

}  // namespace memgauge::recorder
