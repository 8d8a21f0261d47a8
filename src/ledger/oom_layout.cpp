#include "ledger/oom_layout.hpp"

#include <algorithm>
#include <vector>

#include "ledger/layout.hpp"

namespace memgauge {
namespace {

constexpr std::size_t most_partly_used_segments = 3;
/// PyTorch's smallest step in size. A failed request is given already rounded.
constexpr std::uint64_t block_rounding = 512;

void map_holes(OomLayout& layout, const LedgerState& state, DeviceId id) {
  for (const PlacedSegment& placed : lay_out(state, id)) {
    const Segment& segment = placed.segment;
    PartlyUsedSegment partly_used{segment.size, 0, segment.site, {}};
    placed.tile([&](std::uint64_t /*address*/, std::uint64_t size, const Block* block) {
      (block == nullptr ? partly_used.free : partly_used.live_bytes[block->site]) += size;
      if (block == nullptr) layout.largest_hole = std::max(layout.largest_hole, size);
    });
    if (partly_used.free == 0) continue;
    layout.cached[segment.site] += partly_used.free;
    if (partly_used.live_bytes.empty()) continue;
    const auto place = std::ranges::upper_bound(layout.partly_used, partly_used.free,
                                                std::greater{}, &PartlyUsedSegment::free);
    layout.partly_used.insert(place, std::move(partly_used));
    if (layout.partly_used.size() > most_partly_used_segments) layout.partly_used.pop_back();
  }
}

void compare_requests(OomLayout& layout, const LedgerState& state,
                      const event::OutOfMemory& failure) {
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteTrend& trend = state.sites[i].trend;
    const bool is_current = trend.round == state.rounds;
    std::uint64_t now = is_current ? trend.largest : 0;
    if (i == index_of(failure.site)) now = std::max(now, failure.size);
    const std::uint64_t before = std::max(trend.largest_before, is_current ? 0 : trend.largest);
    // What is the same size as ever, such as a weight's gradient, would only dilute the ratio.
    if (state.sites[i].device != failure.device || before == 0 || now <= before + block_rounding)
      continue;
    layout.requests_now += now;
    layout.requests_before += before;
  }
}

}  // namespace

OomLayout describe_oom_layout(const LedgerState& state, const event::OutOfMemory& failure) {
  const DeviceState& device = state.devices[index_of(failure.device)];
  OomLayout layout;
  layout.events = device.events;
  layout.pending = device.pending;
  map_holes(layout, state, failure.device);
  compare_requests(layout, state, failure);
  return layout;
}

}  // namespace memgauge
