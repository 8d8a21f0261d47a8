#include "ledger/layout.hpp"

#include <algorithm>

namespace memgauge {

std::vector<PlacedSegment> lay_out(const LedgerState& state, DeviceId device) {
  std::vector<PlacedSegment> placed;
  if (index_of(device) >= state.devices.size()) return placed;
  for (const auto& [address, segment] : state.devices[index_of(device)].segments) {
    PlacedSegment* const last = placed.empty() ? nullptr : &placed.back();
    if (last != nullptr && last->segment.expandable && segment.expandable &&
        last->address + last->segment.size == address) {
      last->segment.size += segment.size;
    } else {
      placed.push_back({address, segment, {}});
    }
  }
  std::vector<const Block*> blocks;
  for (const Block& block : state.blocks) {
    if (block.device == device && block.state != BlockState::unused) blocks.push_back(&block);
  }
  std::ranges::sort(blocks, {}, [](const Block* b) { return std::pair(b->address, b->size); });
  auto next = blocks.begin();
  for (PlacedSegment& each : placed) {
    for (; next != blocks.end() && (*next)->address < each.address + each.segment.size; ++next) {
      if ((*next)->address >= each.address) each.blocks.push_back(*next);
    }
  }
  return placed;
}

}  // namespace memgauge
