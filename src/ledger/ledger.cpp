#include "ledger/ledger.hpp"

#include <algorithm>
#include <iterator>

#include "model/size.hpp"

namespace memgauge {
namespace {

void raise_to(Level& highest, Level level) {
  highest.allocated = std::max(highest.allocated, level.allocated);
  highest.reserved = std::max(highest.reserved, level.reserved);
}

/// An expandable segment is unmapped in ranges that need not match the ranges that were mapped.
void cut_range(std::map<std::uint64_t, Segment>& segments, std::uint64_t begin, std::uint64_t end) {
  auto at = segments.upper_bound(begin);
  if (at != segments.begin()) --at;
  while (at != segments.end() && at->first < end) {
    const auto [address, segment] = *at;
    const std::uint64_t segment_end = address + segment.size;
    if (segment_end <= begin) {
      ++at;
      continue;
    }
    at = segments.erase(at);
    if (address < begin) segments[address] = {begin - address, segment.site, segment.expandable};
    if (segment_end > end) segments[end] = {segment_end - end, segment.site, segment.expandable};
  }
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
  return bytes;
}

void Ledger::reach(DeviceState& device, Level level, SiteId site) const {
  if (level.allocated > device.peak.allocated) {
    device.peak_moment = {site, state_.steps, state_.time};
    ++device.peak_number;
  }
  raise_to(device.peak, level);
  raise_to(device.window, level);
  device.window_active = std::max(device.window_active, level.allocated + device.pending);
}

void Ledger::on(const Event& event) {
  std::visit([this](const auto& kind) { on(kind); }, event);
}

void Ledger::on(const event::Allocate& event) {
  DeviceState& device = use(event.device);
  grown_to(state_.blocks, event.block) = {event.address, event.size,   event.requested,
                                          event.site,    event.device, BlockState::live};
  site_for_change(event.site, event.device).live += event.size;
  device.now.allocated += event.size;
  device.requested += event.requested;
  ++device.events;
  reach(device, device.now, event.site);
}

void Ledger::on(const event::Free& event) {
  if (index_of(event.block) >= state_.blocks.size()) return;
  Block& block = state_.blocks[index_of(event.block)];
  if (block.state != BlockState::live) return;
  block.state = event.pending ? BlockState::pending : BlockState::unused;
  DeviceState& device = use(block.device);
  site_for_change(block.site, block.device).live -= block.size;
  device.now.allocated = saturating_sub(device.now.allocated, block.size);
  device.requested -= block.requested;
  if (event.pending) device.pending += block.size;
  ++device.events;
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
  reach(device, device.now, event.site);
}

void Ledger::on(const event::SegmentRemove& event) {
  DeviceState& device = use(event.device);
  cut_range(device.segments, event.address, event.address + event.size);
  device.now.reserved = saturating_sub(device.now.reserved, event.size);
}

void Ledger::on(const event::OutOfMemory& event) {
  DeviceState& device = use(event.device);
  ++device.ooms;
  device.last_oom = {
      {event.site, state_.steps, state_.time}, event.size, device.now, event.device_free};
}

void Ledger::on(const event::CacheRelease& /*event*/) { ++state_.cache_releases; }

void Ledger::on(const event::Totals& event) {
  DeviceState& device = use(event.device);
  device.now = event.now;
  reach(device, event.peak, SiteId::none);
  reach(device, event.now, SiteId::none);
}

void Ledger::on(const event::Retries& event) { use(event.device).retries += event.count; }

void Ledger::on(const event::Fact& event) {
  grown_to(state_.devices, event.device).facts[event.key] = event.value;
}

void Ledger::on(const event::Step& /*event*/) { ++state_.steps; }

void Ledger::on(const event::DriverRead& event) {
  DeviceState& device = use(event.device);
  const std::optional<DriverView>& before = device.fullest;
  if (!before || event.free < before->read.free ||
      (event.free == before->read.free && device.now.allocated > before->level.allocated)) {
    device.fullest = {event, device.now, state_.steps};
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
  state_.steps = 0;
  state_.cache_releases = 0;
  state_.stages.clear();
  for (const OpenStage& open : state_.open_stages) ++totals_of(open.entry).calls;
  for (DeviceState& device : state_.devices) {
    device.peak = device.now;
    device.peak_moment = {SiteId::none, 0, time};
    ++device.peak_number;
    device.events = device.retries = device.ooms = 0;
    device.last_oom.reset();
    device.fullest.reset();
  }
}

std::optional<std::string_view> find_fact(const Catalog& catalog, const DeviceState& device,
                                          std::string_view key) {
  const auto key_id = catalog.find(key);
  const auto at = key_id ? device.facts.find(*key_id) : device.facts.end();
  if (at == device.facts.end()) return std::nullopt;
  return catalog[at->second];
}

}  // namespace memgauge
