#include "formats/snapshot/snapshot_layout.hpp"

#include <algorithm>
#include <iterator>

#include "model/allocator_pools.hpp"
#include "model/ranges.hpp"

namespace memgauge::formats {
namespace {

using Action = Snapshot::Action;

constexpr std::uint64_t block_unit = 512;

}  // namespace

std::uint64_t block_size_at(const Snapshot::Device& device, std::uint64_t address,
                            std::uint64_t requested) {
  const std::uint64_t size =
      std::max((requested + block_unit - 1) / block_unit * block_unit, block_unit);
  const auto after = device.segments.upper_bound(address);
  if (size <= largest_small_block || after == device.segments.begin()) return size;
  const auto& [start, segment] = *std::prev(after);
  std::uint64_t hole_end = start + segment.size;
  if (const auto next = device.blocks.upper_bound(address); next != device.blocks.end()) {
    hole_end = std::min(hole_end, next->first);
  }
  const std::uint64_t rest = saturating_sub(hole_end, address + size);
  return !segment.expandable && rest <= largest_small_block ? size + rest : size;
}

void rewind(Snapshot::Device& device) {
  // Some writers leave out one of the two entries of a free.
  const bool has_requests =
      std::ranges::count(device.trace, Action::free_requested, &Snapshot::Entry::action) > 0;
  for (std::size_t i = device.trace.size(); i-- > 0;) {
    const auto& [action, time, range] = device.trace[i];
    if (action == Action::alloc) {
      device.blocks.erase(range.address);
    } else if (action == Action::free_requested || action == Action::free_completed) {
      device.blocks.try_emplace(range.address, range).first->second.pending =
          action == Action::free_completed && has_requests;
    } else if (action == Action::segment_free) {
      device.segments[range.address] = range;
    } else if (action != Action::oom) {
      cut_range(device.segments, range.address, range.address + range.size);
    }
  }
  for (auto& [address, block] : device.blocks) {
    if (block.size == 0) block.size = block_size_at(device, address, block.requested);
  }
}

}  // namespace memgauge::formats
