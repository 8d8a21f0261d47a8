#include "ledger/own_allocations.hpp"

#include <algorithm>

#include "model/size.hpp"

namespace memgauge {
namespace {

constexpr std::size_t events_until_classified = 32;

}  // namespace

OwnAllocations::OwnAllocations(const Catalog& catalog, const Ledger& whole) : catalog_(&catalog) {
  for (std::size_t i = 0; i < whole.state().devices.size(); ++i) {
    const auto id = static_cast<DeviceId>(i);
    for (const auto& [key, value] : whole.device(id).metadata) add(event::Metadata{id, key, value});
    counted_[id].begin = whole.device(id).now.allocated;
  }
}

void OwnAllocations::apply_all_but(std::size_t count) {
  for (; waiting_.size() > count; waiting_.pop_front())
    std::visit([this](const auto& event) { ledger_.apply(0, event); }, waiting_.front());
}

void OwnAllocations::add(const event::Allocate& event) {
  // PyTorch may be imported, with a GPU in use, only after we began.
  if ((*catalog_)[event.site].adopted) return;
  event::Allocate requested = event;
  requested.size = event.requested;
  waiting_.emplace_back(requested);
  apply_all_but(events_until_classified);
}

void OwnAllocations::add(const event::Free& event) {
  waiting_.emplace_back(event::Free{event.block});
  apply_all_but(events_until_classified);
}

void OwnAllocations::add(const event::Reassign& event) {
  if ((*catalog_)[event.site].use != Use::workspace) return;
  const auto made = std::find_if(waiting_.rbegin(), waiting_.rend(), [&event](const auto& each) {
    return std::visit([](const auto& kind) { return kind.block; }, each) == event.block;
  });
  made == waiting_.rend() ? add(event::Free{event.block}) : void(*made = event::Free{event.block});
}

void OwnAllocations::add(const event::Totals& event) {
  std::uint64_t& peak = counted_[event.device].peak.allocated;
  peak = std::max({peak, event.peak.allocated, event.now.allocated});
}

const Ledger& OwnAllocations::ledger() {
  apply_all_but(0);
  return ledger_;
}

bool OwnAllocations::is_live(BlockId block) {
  const std::vector<Block>& blocks = ledger().state().blocks;
  return index_of(block) < blocks.size() && blocks[index_of(block)].state == BlockState::live;
}

std::uint64_t OwnAllocations::rise_of(DeviceId device) const {
  const auto at = counted_.find(device);
  return at == counted_.end() ? 0 : saturating_sub(at->second.peak.allocated, at->second.begin);
}

}  // namespace memgauge
