#include "ledger/releasable.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "model/size.hpp"

namespace memgauge {
namespace {

using Range = std::pair<std::uint64_t, std::uint64_t>;

/// The large pool maps 20 MiB pages and the small pool 2 MiB ones. A range starts on a page.
std::uint64_t page_size_of(const Segment& segment) {
  if (!segment.expandable) return segment.size;
  return segment.size % (20 * mib) == 0 ? 20 * mib : 2 * mib;
}

}  // namespace

std::uint64_t releasable_bytes(const Catalog& catalog, const LedgerState& state, DeviceId device) {
  if (index_of(device) >= state.devices.size()) return 0;
  std::vector<Range> live;  // `empty_cache` waits for pending blocks, so they do not count.
  for (const Block& block : state.blocks) {
    if (block.device != device || block.state != BlockState::live) continue;
    live.emplace_back(block.address, block.address + block.size);
  }
  std::ranges::sort(live);

  std::uint64_t bytes = 0;
  for (const auto& [address, segment] : state.devices[index_of(device)].segments) {
    const Site& site = catalog[segment.site];
    const std::uint64_t page = page_size_of(segment);
    if (site.pool_high != 0 || site.pool_low != 0 || page == 0) continue;
    for (std::uint64_t start = address; start + page <= address + segment.size; start += page) {
      const auto next = std::ranges::upper_bound(live, start, {}, &Range::second);
      if (next == live.end() || next->first >= start + page) bytes += page;
    }
  }
  return bytes;
}

}  // namespace memgauge
