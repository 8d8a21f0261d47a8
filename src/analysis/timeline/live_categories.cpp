#include "analysis/timeline/live_categories.hpp"

#include "analysis/peak.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Bounds the table when no two tensors are alike.
constexpr std::size_t most_learnt = 1'000'000;

const Block* find_block(const History& history, BlockId id) {
  const std::vector<Block>& blocks = history.ledger.state().blocks;
  return index_of(id) < blocks.size() ? &blocks[index_of(id)] : nullptr;
}

}  // namespace

void UsePredictor::learn(const History& history, const Event& event) {
  const auto* const reassign = std::get_if<event::Reassign>(&event);
  const Block* const block = reassign == nullptr ? nullptr : find_block(history, reassign->block);
  if (block == nullptr || learnt_.size() >= most_learnt) return;
  const Site& site = history.catalog[reassign->site];
  if (site.use != Use::unknown) learnt_[key_of(site, block->size)] = site.use;
}

Site UsePredictor::predict(const Catalog& catalog, const Block& block) const {
  Site site = catalog[block.site];
  // A forward pass makes a workspace or a lazy weight once, and activations like it ever after.
  if (site.use != Use::unknown || site.phase == Phase::forward) return site;
  const auto at = learnt_.find(key_of(site, block.size));
  if (at != learnt_.end()) site.use = at->second;
  return site;
}

void LiveCategories::add(const History& history, BlockId id) {
  const Block& block = *find_block(history, id);
  const Site site = uses_.predict(history.catalog, block);
  const Category category = analysis::category_of(site, Phase::backward);
  const bool depends = category != analysis::category_of(site, Phase::none);
  std::uint8_t slot = depends ? from_backward : static_cast<std::uint8_t>(category);
  if (leaks_.contains(history.catalog, block.site))
    slot = static_cast<std::uint8_t>(Category::leaked);
  grown_to(slots_, id) = slot;
  grown_to(sums_, block.device).bytes.at(slot) += block.size;
}

void LiveCategories::remove(const History& history, BlockId id) {
  const Block& block = *find_block(history, id);
  std::uint64_t& sum = grown_to(sums_, block.device).bytes.at(grown_to(slots_, id));
  sum = saturating_sub(sum, block.size);
}

void LiveCategories::restart(const History& history) {
  for (Sums& sums : sums_) sums.bytes = {};
  const std::vector<Block>& blocks = history.ledger.state().blocks;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].state == BlockState::live) add(history, static_cast<BlockId>(i));
  }
}

void LiveCategories::see(const History& history, const Event& event) {
  if (const auto* allocate = std::get_if<event::Allocate>(&event)) {
    add(history, allocate->block);
    sums_[index_of(allocate->device)].backward_is =
        history.catalog[allocate->site].phase == Phase::backward ? Category::temporaries
                                                                 : Category::gradients;
  } else if (const auto* free = std::get_if<event::Free>(&event)) {
    remove(history, free->block);
  } else if (const auto* reassign = std::get_if<event::Reassign>(&event)) {
    const Block* const block = find_block(history, reassign->block);
    if (block == nullptr || block->state != BlockState::live) return;
    uses_.learn(history, event);
    remove(history, reassign->block);
    add(history, reassign->block);
  }
}

Parts LiveCategories::parts_of(DeviceId device) const {
  Parts parts{};
  if (index_of(device) >= sums_.size()) return parts;
  const Sums& sums = sums_[index_of(device)];
  std::copy_n(sums.bytes.begin(), parts.size(), parts.begin());
  parts.at(index_of(sums.backward_is)) += sums.bytes[from_backward];
  return parts;
}

std::uint64_t LiveCategories::leaked_on(DeviceId device) const {
  if (index_of(device) >= sums_.size()) return 0;
  return sums_[index_of(device)].bytes.at(index_of(Category::leaked));
}

Category LiveCategories::category_of(const LedgerState& state, const Block& block) const {
  if (block.state != BlockState::live) return Category::other;
  const std::uint8_t slot = slots_.at(static_cast<std::size_t>(&block - state.blocks.data()));
  return slot == from_backward ? sums_[index_of(block.device)].backward_is
                               : static_cast<Category>(slot);
}

}  // namespace memgauge::analysis
