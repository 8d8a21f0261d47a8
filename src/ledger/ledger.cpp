#include "ledger/ledger.hpp"

#include <algorithm>
#include <iterator>

#include "ledger/oom_layout.hpp"
#include "model/ranges.hpp"
#include "model/size.hpp"

namespace memgauge {
namespace {

/// This many failures of a device always get a layout of their own.
constexpr std::uint64_t always_described_failures = 32;
/// Later ones get one when the events since the last have paid for it.
constexpr std::uint64_t fewest_events_between_layouts = 4096;

void raise_to(Level& highest, Level level) {
  highest.allocated = std::max(highest.allocated, level.allocated);
  highest.reserved = std::max(highest.reserved, level.reserved);
}

[[gnu::noinline]] void remember_freed(std::vector<Block>& freed, Block block) {
  constexpr std::ptrdiff_t most_kept = 4096;
  if (std::ssize(freed) >= 2 * most_kept) {
    std::ranges::nth_element(freed, freed.begin() + most_kept, std::greater{}, &Block::size);
    freed.resize(most_kept);
  }
  // Nothing reads these any more, and each checkpoint would store them.
  block.address = block.peaks_before = block.failures_before = 0;
  block.device = {};
  block.state = {};
  freed.push_back(block);
}

auto find_stage(auto& open_stages, StageId id) {
  return std::ranges::find(open_stages, id, [](const OpenStage& open) { return open.entry.stage; });
}

}  // namespace

const DeviceState& Ledger::device(DeviceId id) const {
  static const auto* const unused = new DeviceState;  // Outlives the handlers that run at exit.
  return index_of(id) < state_.devices.size() ? state_.devices[index_of(id)] : *unused;
}

DeviceState& Ledger::use(DeviceId id) {
  DeviceState& device = grown_to(state_.devices, id);
  device.used = true;
  return device;
}

SiteBytes& Ledger::site_for_change(SiteId site, DeviceId device) {
  SiteBytes& bytes = grown_to(state_.sites, site);
  const std::uint64_t peak_number = state_.devices[index_of(device)].peak_number;
  if (bytes.saved_for_peak != peak_number) {
    bytes.saved = bytes.live;
    bytes.saved_for_peak = peak_number;
    bytes.device = device;
  }
  if (bytes.trend.round != state_.rounds)
    bytes.trend.enter(state_.rounds, state_.steps, bytes.live);
  return bytes;
}

SiteBytes& Ledger::add_to_site(const Block& block) {
  SiteBytes& site = site_for_change(block.site, block.device);
  site.live += block.size;
  site.trend.requested += block.requested;
  ++site.trend.blocks;
  return site;
}

SiteBytes& Ledger::take_from_site(const Block& block) {
  SiteBytes& site = site_for_change(block.site, block.device);
  site.live -= block.size;
  site.trend.requested -= block.requested;
  --site.trend.blocks;
  return site;
}

Block* Ledger::live_block(BlockId id) {
  if (index_of(id) >= state_.blocks.size()) return nullptr;
  Block& block = state_.blocks[index_of(id)];
  return block.state == BlockState::live ? &block : nullptr;
}

void Ledger::sample(DeviceState& device) const {
  device.curve.add({state_.time, state_.steps, state_.rounds, device.now.allocated,
                    std::exchange(device.peak_since_sample, device.now.allocated)});
}

void Ledger::reach(DeviceState& device, Level level, SiteId site, TextId stage) const {
  if (level.allocated > device.peak.allocated) {
    device.peak_moment = {site, state_.steps, state_.time, stage};
    ++device.peak_number;
    device.peak_round = static_cast<std::uint32_t>(state_.rounds);
    device.freed_since_peak.clear();
  }
  raise_to(device.peak, level);
  raise_to(device.window, level);
  device.peak_since_sample = std::max(device.peak_since_sample, level.allocated);
  device.window_active = std::max(device.window_active, level.allocated + device.pending);
}

void Ledger::on(const Event& event) {
  std::visit([this](const auto& kind) { on(kind); }, event);
}

void Ledger::on(const event::Allocate& event) {
  DeviceState& device = use(event.device);
  Block& block = grown_to(state_.blocks, event.block);
  block = {event.address,
           event.size,
           event.requested,
           event.site,
           event.device,
           BlockState::live,
           device.peak_number,
           device.failure_number,
           static_cast<std::uint32_t>(state_.rounds)};
  SiteTrend& trend = add_to_site(block).trend;
  trend.largest = std::max(trend.largest, event.requested);
  state_.most_blocks_in_use = std::max(state_.most_blocks_in_use, ++state_.blocks_in_use);
  if (is_accelerator(event.device)) state_.unclaimed = {};
  device.now.allocated += event.size;
  device.requested += event.requested;
  ++device.events;
  reach(device, device.now, event.site, event.stage);
}

void Ledger::on(const event::Free& event) {
  Block* const found = live_block(event.block);
  if (found == nullptr) return;
  Block& block = *found;
  block.state = event.pending ? BlockState::pending : BlockState::unused;
  DeviceState& device = use(block.device);
  take_from_site(block);
  if (block.peaks_before < device.peak_number) remember_freed(device.freed_since_peak, block);
  if (block.failures_before < device.failure_number)
    remember_freed(device.freed_since_failure, block);
  --state_.blocks_in_use;
  device.now.allocated = saturating_sub(device.now.allocated, block.size);
  device.requested -= block.requested;
  if (event.pending) device.pending += block.size;
  ++device.events;
}

void Ledger::on(const event::Reassign& event) {
  Block* const block = live_block(event.block);
  if (block == nullptr) return;
  const std::uint64_t at_peak =
      block->peaks_before < use(block->device).peak_number ? block->size : 0;
  SiteBytes& from = take_from_site(*block);
  from.saved = saturating_sub(from.saved, at_peak);
  block->site = event.site;
  add_to_site(*block).saved += at_peak;
}

void Ledger::on(const event::Collected& event) {
  const Block* const block = live_block(event.block);
  if (block == nullptr) return;
  DeviceState& device = use(block->device);
  if (device.collections == 0 || device.last_collection != event.collection) {
    ++device.collections;
    device.last_collection = event.collection;
    device.last_collected = 0;
  }
  device.last_collected += block->size;
  device.most_collected = std::max(device.most_collected, device.last_collected);
  site_for_change(block->site, block->device).trend.collected += block->requested;
}

void Ledger::on(const event::Held& event) {
  if (event.site != SiteId::none) {
    state_.holders[event.site] = event;
  } else {
    state_.host_holders.try_emplace(event.name, HolderReadings{event, event}).first->second.latest =
        event;
  }
}

void Ledger::on(const event::Described& event) {
  Block* const block = live_block(event.block);
  if (block == nullptr) return;
  block->made_by = event.made_by;
  block->type = event.type;
}

void Ledger::on(const event::Read& event) {
  Block* const block = live_block(event.block);
  if (block == nullptr) return;
  block->read_after_peak = static_cast<std::uint32_t>(use(block->device).peak_number);
}

void Ledger::on(const event::Inventory& event) {
  (event.at_failure ? state_.failure_inventory : state_.peak_inventory) = event;
}

void Ledger::on(const event::HostRead& event) {
  state_.gauges[event.gauge].add(
      {state_.time, state_.steps, state_.rounds, event.bytes, event.bytes});
}

void Ledger::on(const event::Reusable& event) {
  if (index_of(event.block) >= state_.blocks.size()) return;
  Block& block = state_.blocks[index_of(event.block)];
  if (block.state != BlockState::pending) return;
  block.state = BlockState::unused;
  use(block.device).pending -= block.size;
}

void Ledger::on(const event::SegmentAdd& event) {
  DeviceState& device = use(event.device);
  device.segments[event.address] = {event.size, event.site, event.expandable};
  device.now.reserved += event.size;
  ++device.segments_added;
  device.driver_microseconds += event.microseconds;
  reach(device, device.now, event.site);
}

void Ledger::on(const event::SegmentRemove& event) {
  DeviceState& device = use(event.device);
  cut_range(device.segments, event.address, event.address + event.size);
  device.now.reserved = saturating_sub(device.now.reserved, event.size);
  ++state_.unclaimed.segments;
  state_.unclaimed.bytes += event.size;
}

void Ledger::on(const event::OutOfMemory& event) {
  DeviceState& device = use(event.device);
  ++device.ooms;
  ++device.failure_number;
  device.freed_since_failure.clear();
  state_.failure_inventory.reset();
  state_.unclaimed = {};
  // Describing a layout visits every block and site, so a storm of failures shares one.
  const bool shares =
      device.last_oom && device.ooms > always_described_failures &&
      device.events - device.last_oom->layout.events <
          state_.most_blocks_in_use + device.segments.size() + fewest_events_between_layouts;
  const bool repeats = device.last_oom && device.last_oom->moment.step == state_.steps;
  OomLayout layout =
      shares ? std::move(device.last_oom->layout) : describe_oom_layout(state_, event);
  device.last_oom = {{event.site, state_.steps, state_.time, event.stage},
                     event.size,
                     device.now,
                     event.device_free,
                     state_.rounds,
                     repeats ? device.last_oom->repeats + 1 : 0,
                     std::move(layout)};
}

void Ledger::on(const event::CacheRelease& event) {
  ++state_.cache_releases;
  Releases& releases = state_.releases[event.site];
  ++releases.calls;
  releases.microseconds += event.microseconds;
  releases.segments += state_.unclaimed.segments;
  releases.bytes += std::exchange(state_.unclaimed, {}).bytes;
}

void Ledger::on(const event::Totals& event) {
  DeviceState& device = use(event.device);
  device.now = event.now;
  reach(device, event.peak, SiteId::none);
  reach(device, event.now, SiteId::none);
  sample(device);
}

void Ledger::on(const event::Retries& event) { use(event.device).retries += event.count; }

void Ledger::on(const event::Metadata& event) {
  grown_to(state_.devices, event.device).metadata[event.key] = event.value;
}

void Ledger::on(const event::Step& /*event*/) {
  if (state_.steps++ == 0) forget_start_up();
  ++state_.rounds;
  state_.at_step_edge = true;
  for (DeviceState& device : state_.devices) {
    if (device.used) sample(device);
  }
}

void Ledger::on(const event::Iteration& /*event*/) {
  if (state_.rounds++ == 0) forget_start_up();
}

/// Imports and loading would otherwise fill the curves, and leave the loop a few coarse samples.
void Ledger::forget_start_up() {
  const auto restart = [this](Curve& curve) {
    if (curve.samples.empty()) return;
    const std::uint64_t latest = std::exchange(curve, {}).latest;
    curve.add({state_.time, 0, 0, latest, latest});
  };
  for (auto& [gauge, curve] : state_.gauges) {
    if (gauge != event::Gauge::unshared) restart(curve);
  }
  restart(grown_to(state_.devices, DeviceId::host).curve);
}

void Ledger::on(const event::DriverRead& event) {
  DeviceState& device = use(event.device);
  device.latest_read = {event, device.now, state_.steps};
  const std::optional<DriverView>& before = device.fullest;
  if (!before || event.free < before->read.free ||
      (event.free == before->read.free && device.now.allocated > before->level.allocated)) {
    device.fullest = device.latest_read;
  }
}

void Ledger::fold_windows(std::map<DeviceId, Span>& spans) const {
  for (std::size_t i = 0; i < state_.devices.size(); ++i) {
    const DeviceState& device = state_.devices[i];
    if (!device.used) continue;
    Span& span = spans[static_cast<DeviceId>(i)];
    raise_to(span.peak, device.window);
    span.peak_active = std::max(span.peak_active, device.window_active);
    span.end = device.now.allocated;
  }
}

void Ledger::start_windows() {
  for (OpenStage& open : state_.open_stages) fold_windows(open.spans);
  if (CellRun* const cell = running_cell()) fold_windows(cell->spans);
  for (DeviceState& device : state_.devices) {
    device.window = device.now;
    device.window_active = device.now.allocated + device.pending;
  }
}

StageTotals& Ledger::totals_of(const event::StageBegin& entry) {
  const auto [at, added] = state_.stages.try_emplace({entry.name, entry.automatic});
  if (added) at->second.order = state_.stages.size();
  return at->second;
}

void Ledger::on(const event::StageBegin& event) {
  start_windows();
  OpenStage& open = state_.open_stages.emplace_back(OpenStage{event, {}});
  fold_windows(open.spans);
  for (auto& [device, span] : open.spans) span.begin = span.end;
  totals_of(event).calls += event.resumed ? 0 : 1;
}

void Ledger::on(const event::StageEnd& event) {
  const auto open = find_stage(state_.open_stages, event.stage);
  if (open == state_.open_stages.end()) return;
  start_windows();
  StageTotals& totals = totals_of(open->entry);
  for (const auto& [device, span] : open->spans) {
    auto& [highest, retained, most_retained] = totals.devices[device];
    most_retained = std::max(most_retained, saturating_sub(span.end, span.begin));
    const std::uint64_t peak_reserved = std::max(highest.peak.reserved, span.peak.reserved);
    if (span.peak.allocated >= highest.peak.allocated) highest = span;
    highest.peak.reserved = peak_reserved;
    retained =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(retained) + span.end - span.begin);
  }
  state_.open_stages.erase(open);
}

void Ledger::end_open_stages() {
  start_windows();
  while (!state_.open_stages.empty()) on(event::StageEnd{state_.open_stages.back().entry.stage});
}

std::map<DeviceId, Span> Ledger::spans(StageId stage) const {
  const auto open = find_stage(state_.open_stages, stage);
  if (open == state_.open_stages.end()) return {};
  auto spans = open->spans;
  fold_windows(spans);
  return spans;
}

void Ledger::restart(Time time) {
  start_windows();
  state_.time = time;
  state_.steps = state_.rounds = state_.cache_releases = 0;
  state_.releases.clear();
  state_.holders.clear();
  state_.host_holders.clear();
  state_.gauges.clear();
  state_.peak_inventory.reset();
  state_.failure_inventory.reset();
  for (Block& block : state_.blocks) block.round = 0;
  for (SiteBytes& site : state_.sites) site.trend.forget();
  state_.stages.clear();
  const TextId cell = running_cell() == nullptr ? TextId::none : running_cell()->name;
  state_.cells.clear();
  if (cell != TextId::none) open_cell(cell);
  for (const OpenStage& open : state_.open_stages) ++totals_of(open.entry).calls;
  for (DeviceState& device : state_.devices) {
    device.peak = device.now;
    device.peak_moment = {SiteId::none, 0, time};
    ++device.peak_number;
    device.events = device.retries = device.ooms = device.cells_ended = 0;
    device.peak_round = 0;
    device.freed_since_peak.clear();
    device.last_oom.reset();
    device.fullest.reset();
    device.curve = {};
    device.peak_since_sample = device.now.allocated;
    device.segments_added = device.driver_microseconds = 0;
    device.collections = device.most_collected = 0;
  }
}

std::optional<std::string_view> find_metadata(const Catalog& catalog, const DeviceState& device,
                                              std::string_view key) {
  const auto key_id = catalog.find(key);
  const auto at = key_id ? device.metadata.find(*key_id) : device.metadata.end();
  if (at == device.metadata.end()) return std::nullopt;
  return catalog[at->second];
}

}  // namespace memgauge
