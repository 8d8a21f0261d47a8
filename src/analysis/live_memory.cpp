#include "analysis/live_memory.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/metadata.hpp"

namespace memgauge::analysis {
namespace {

/// The same in every pass. A site's use and module change when its block is classified.
auto origin_key(const Site& site, std::uint64_t requested) {
  return std::tuple(site.device, site.stack, site.origin, site.phase, requested);
}

/// Gives blocks what an inventory says of them, or of the like blocks of another pass.
class InventoryMatcher {
 public:
  InventoryMatcher(const Catalog& catalog, const event::Inventory& inventory)
      : catalog_(&catalog), round_(inventory.round) {
    for (const event::TensorGroup& group : inventory.groups) {
      by_origin_[origin_key(catalog[group.site], group.requested)].push_back({&group, group.count});
    }
  }

  std::vector<LiveGroup> match(std::vector<LiveGroup> waiting) {
    std::vector<LiveGroup> matched;
    for (const Likeness least :
         {Likeness::same_blocks, Likeness::same_module, Likeness::same_age}) {
      for (LiveGroup& group : waiting) take(group, least, matched);
      std::erase_if(waiting, [](const LiveGroup& group) { return group.bytes == 0; });
    }
    for (LiveGroup& group : waiting) matched.push_back(std::move(group));
    for (LiveGroup& group : matched) add_type(group);
    return matched;
  }

 private:
  enum class Likeness : std::uint8_t { none, same_age, same_module, same_blocks };
  struct Candidate {
    const event::TensorGroup* group;
    std::uint64_t unmatched;
  };
  using Key = decltype(origin_key({}, 0));

  [[nodiscard]] Likeness likeness(const LiveGroup& live, const event::TensorGroup& seen) const {
    if (live.site_id == seen.site && live.round == seen.round) return Likeness::same_blocks;
    if (live.is_earlier != (seen.round < round_)) return Likeness::none;
    return live.site_id == seen.site ? Likeness::same_module : Likeness::same_age;
  }

  void take(LiveGroup& group, Likeness least, std::vector<LiveGroup>& matched) {
    const auto candidates = by_origin_.find(origin_key(group.site, group.requested));
    if (candidates == by_origin_.end()) return;
    for (auto& [seen, unmatched] : candidates->second) {
      const std::uint64_t count = std::min(unmatched, group.count);
      if (count == 0 || likeness(group, *seen) < least) continue;
      LiveGroup& part = matched.emplace_back(group);
      part.count = count;
      part.bytes = count == group.count ? group.bytes : group.bytes / group.count * count;
      part.seen = *seen;
      unmatched -= count;
      group.count -= count;
      group.bytes -= part.bytes;
    }
  }

  /// One line's blocks of one size have one shape, if all that were seen have.
  void add_type(LiveGroup& group) const {
    if (group.made_by.empty()) group.made_by = (*catalog_)[group.seen.made_by];
    if (!group.type) group.type = TensorType::parse((*catalog_)[group.seen.type]);
    const auto candidates = by_origin_.find(origin_key(group.site, group.requested));
    if (group.type || candidates == by_origin_.end()) return;
    TextId type{};
    for (const Candidate& each : candidates->second) {
      if (each.group->type == TextId::none) continue;
      if (type != TextId::none && type != each.group->type) return;
      type = each.group->type;
    }
    group.type = TensorType::parse((*catalog_)[type]);
  }

  const Catalog* catalog_;
  std::uint32_t round_;
  std::map<Key, std::vector<Candidate>> by_origin_;
};

/// A gradient that is made after the inventory has the type of its weight.
void add_types_of_gradients(std::vector<LiveGroup>& groups) {
  std::map<std::pair<TextId, std::uint64_t>, std::optional<TensorType>> weights;
  for (const LiveGroup& group : groups) {
    if (group.site.use != Use::parameter) continue;
    std::optional<TensorType>& type =
        weights.try_emplace({group.site.module, group.requested}, group.type).first->second;
    if (type != group.type) type.reset();
  }
  for (LiveGroup& group : groups) {
    if (group.site.use == Use::gradient && !group.type)
      group.type = weights[{group.site.module, group.requested}];
  }
}

/// Sums blocks into groups, and gives `live` those.
class Grouper {
 public:
  void add(const Block& block, std::optional<bool> read_again = {}) {
    auto& [count, bytes] =
        sums_[{block.site, block.requested, block.round, block.type, block.made_by, read_again}];
    ++count;
    bytes += block.size;
    by_site_[block.site] += block.size;
    listed_ += block.size;
  }

  [[nodiscard]] std::uint64_t listed() const { return listed_; }

  /// `by_site` sums to all that was live.
  void finish(const Catalog& catalog, const std::vector<SiteAmount>& by_site, LiveMemory& live) {
    const std::map<SiteId, std::uint64_t> limits(by_site.begin(), by_site.end());
    // Blocks that do not add up to their site's bytes are of a recording with gaps.
    const auto is_sound = [&](SiteId site) {
      return limits.contains(site) && by_site_[site] <= limits.at(site);
    };
    for (const auto& [key, sum] : sums_) {
      const auto& [site, requested, round, type, made_by, read_again] = key;
      if (!is_sound(site)) continue;
      live.groups.push_back({site, catalog[site], requested, sum.first, sum.second, round,
                             round < live.round, TensorType::parse(catalog[type]), catalog[made_by],
                             read_again});
    }
    if (live.inventory != nullptr)
      live.groups = InventoryMatcher(catalog, *live.inventory).match(std::move(live.groups));
    add_types_of_gradients(live.groups);
    for (const auto& [site, bytes] : by_site) {
      const std::uint64_t rest = bytes - (is_sound(site) ? by_site_[site] : 0);
      if (rest > 0) live.groups.push_back({site, catalog[site], 0, 0, rest, live.round});
    }
  }

  /// With what is missing of `whole` under no site.
  [[nodiscard]] std::vector<SiteAmount> by_site(std::uint64_t whole) const {
    std::map<SiteId, std::uint64_t> amounts = by_site_;
    if (listed_ < whole) amounts[SiteId::none] += whole - listed_;
    return {amounts.begin(), amounts.end()};
  }

 private:
  using Key = std::tuple<SiteId, std::uint64_t, std::uint32_t, TextId, TextId, std::optional<bool>>;
  std::map<Key, std::pair<std::uint64_t, std::uint64_t>> sums_;
  std::map<SiteId, std::uint64_t> by_site_;
  std::uint64_t listed_ = 0;
};

}  // namespace

std::vector<SiteAmount> sites_at_peak(const ProcessView& view, DeviceId id) {
  const LedgerState& state = view.state();
  std::vector<SiteAmount> amounts;
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const std::uint64_t bytes = bytes_at_peak(state, state.sites[i]);
    if (state.sites[i].device != id || bytes == 0) continue;
    amounts.emplace_back(static_cast<SiteId>(i), bytes);
    seen += bytes;
  }
  const std::uint64_t peak = view.device(id).peak.allocated;
  if (seen < peak) amounts.emplace_back(SiteId::none, peak - seen);
  return amounts;
}

LiveMemory live_at_peak(const ProcessView& view, DeviceId id) {
  const LedgerState& state = view.state();
  const DeviceState& device = view.device(id);
  LiveMemory live{id, device.peak_moment, view.catalog()[device.peak_moment.site],
                  device.peak_round, device.peak.allocated};
  // A pass that fails lets go of tensors that it would have read.
  const bool has_failed = device.last_oom && device.last_oom->round == device.peak_round;
  const auto& inventory =
      has_failed && state.failure_inventory ? state.failure_inventory : state.peak_inventory;
  if (inventory) live.inventory = &*inventory;
  live.sees_all_reads = !has_failed && !view.metadata().has(metadata::unseen_kernels);
  const auto read_again = [&](const Block& block, bool is_settled) -> std::optional<bool> {
    if (block.made_by == TextId::none) return std::nullopt;
    // A block without a type is its operator's own, and the peak came inside that operator.
    if (block.type == TextId::none || view.catalog()[block.site].use != Use::unknown ||
        block.read_after_peak == static_cast<std::uint32_t>(device.peak_number))
      return true;
    return live.sees_all_reads && is_settled ? std::optional(false) : std::nullopt;
  };
  Grouper grouper;
  for (const Block& block : device.freed_since_peak) grouper.add(block, read_again(block, true));
  for (const Block& block : state.blocks) {
    if (block.state != BlockState::live || block.device != id ||
        block.peaks_before >= device.peak_number)
      continue;
    grouper.add(block, read_again(block, state.rounds > std::uint64_t{device.peak_round} + 1));
  }
  grouper.finish(view.catalog(), sites_at_peak(view, id), live);
  return live;
}

std::optional<LiveMemory> live_at_failure(const ProcessView& view, DeviceId id) {
  const DeviceState& device = view.device(id);
  if (!device.last_oom || device.failure_number == 0) return std::nullopt;
  const Failure& failure = *device.last_oom;
  LiveMemory live{id,
                  failure.moment,
                  view.catalog()[failure.moment.site],
                  static_cast<std::uint32_t>(failure.round),
                  failure.level.allocated,
                  failure.size};
  if (const auto& inventory = view.state().failure_inventory) live.inventory = &*inventory;
  Grouper grouper;
  for (const Block& block : device.freed_since_failure) grouper.add(block);
  for (const Block& block : view.state().blocks) {
    if (block.state == BlockState::live && block.device == id &&
        block.failures_before < device.failure_number)
      grouper.add(block);
  }
  if (grouper.listed() > live.bytes) return std::nullopt;
  grouper.finish(view.catalog(), grouper.by_site(live.bytes), live);
  return live;
}

}  // namespace memgauge::analysis
