#include "monitor/inventory_recorder.hpp"

#include <algorithm>
#include <map>

namespace memgauge::monitor {
namespace {

/// Every later checkpoint of the recording repeats the groups, so the smallest are left out.
constexpr std::size_t most_groups = 4096;
constexpr std::uint64_t most_listed_blocks = 100'000;

}  // namespace

InventoryRequest list_live_blocks(recorder::ProcessStream& events, bool at_failure) {
  const LedgerState& state = events.ledger().state();
  InventoryRequest request;
  request.at_failure = at_failure;
  for (std::size_t i = first_accelerator; i < state.devices.size(); ++i)
    request.bytes += state.devices[i].requested;
  const std::uint64_t smallest =
      state.blocks_in_use > most_listed_blocks ? request.bytes / (most_listed_blocks / 2) : 0;
  events.devices().for_each_live_block([&](std::uint64_t address, const Block& block) {
    if (!is_accelerator(block.device) || block.requested < smallest ||
        request.blocks.size() >= most_listed_blocks)
      return;
    request.blocks[address] = {block.site, block.requested, events.catalog()[block.site].use,
                               block.round < state.rounds};
  });
  return request;
}

void record_inventory(recorder::ProcessStream& events, const InventorySeen& seen,
                      const std::unordered_map<TextId, ModuleState>& modules) {
  Catalog& catalog = events.catalog();
  std::map<event::TensorGroup, std::uint64_t> counts;
  events.devices().for_each_live_block([&](std::uint64_t address, const Block& block) {
    const auto found = seen.blocks.find(address);
    if (found == seen.blocks.end()) return;
    const BlockSeen& it = found->second;
    const auto module = modules.find(catalog[block.site].module);
    const ModuleState state = module == modules.end() ? ModuleState{} : module->second;
    ++counts[{block.site, block.requested, block.round, catalog.intern(it.type),
              catalog.intern(it.made_by), catalog.intern(it.left), catalog.intern(it.right),
              catalog.intern(it.saved_for), it.retention, catalog.intern(it.holder),
              events.sites().frame_of(it.kept_at), it.last_read, state.in_eval_mode,
              state.asks_for_checkpointing, it.is_untrained}];
  });
  event::Inventory inventory{seen.at_failure,
                             seen.has_optimizer,
                             seen.backward_follows,
                             events.sites().frame_of(seen.optimizer_line),
                             events.sites().frame_of(seen.eval_line),
                             static_cast<std::uint32_t>(events.ledger().state().rounds),
                             {},
                             {}};
  for (const auto& [group, count] : counts) inventory.groups.emplace_back(group).count = count;
  std::ranges::stable_sort(inventory.groups, std::greater{}, [](const event::TensorGroup& group) {
    return group.requested * group.count;
  });
  inventory.groups.resize(std::min(inventory.groups.size(), most_groups));
  for (const OperandSeen& operand : seen.operands) {
    inventory.operands.push_back(
        {catalog.intern(operand.name), catalog.intern(operand.type), operand.is_read});
  }
  events.emit(inventory);
}

}  // namespace memgauge::monitor
