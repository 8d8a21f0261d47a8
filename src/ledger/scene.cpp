#include "ledger/scene.hpp"

#include <algorithm>
#include <vector>

#include "ledger/layout.hpp"

namespace memgauge {
namespace {

constexpr std::size_t most_pinned_segments = 3;

void map_holes(Scene& scene, const LedgerState& state, DeviceId id) {
  for (const PlacedSegment& placed : lay_out(state, id)) {
    const Segment& segment = placed.segment;
    PinnedSegment pinned{segment.size, 0, segment.site, {}};
    placed.tile([&](std::uint64_t /*address*/, std::uint64_t size, const Block* block) {
      (block == nullptr ? pinned.free : pinned.holding[block->site]) += size;
      if (block == nullptr) scene.largest_hole = std::max(scene.largest_hole, size);
    });
    if (pinned.free == 0) continue;
    scene.cached[segment.site] += pinned.free;
    if (pinned.holding.empty()) continue;
    const auto place =
        std::ranges::upper_bound(scene.pinned, pinned.free, std::greater{}, &PinnedSegment::free);
    scene.pinned.insert(place, std::move(pinned));
    if (scene.pinned.size() > most_pinned_segments) scene.pinned.pop_back();
  }
}

void compare_requests(Scene& scene, const LedgerState& state, const event::OutOfMemory& failure) {
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteTrend& trend = state.sites[i].trend;
    const bool is_current = trend.round == state.rounds;
    std::uint64_t now = is_current ? trend.largest : 0;
    if (i == index_of(failure.site)) now = std::max(now, failure.size);
    const std::uint64_t before = std::max(trend.largest_before, is_current ? 0 : trend.largest);
    // What is the same size as ever, such as a weight's gradient, would only dilute the ratio.
    if (state.sites[i].device != failure.device || before == 0 || now <= before + 512) continue;
    scene.requests_now += now;
    scene.requests_before += before;
  }
}

}  // namespace

Scene describe_scene(const LedgerState& state, const event::OutOfMemory& failure) {
  const DeviceState& device = state.devices[index_of(failure.device)];
  Scene scene;
  scene.events = device.events;
  scene.pending = device.pending;
  map_holes(scene, state, failure.device);
  compare_requests(scene, state, failure);
  return scene;
}

}  // namespace memgauge
