#include "monitor/live_tensors.hpp"

#include <mutex>

#include "analysis/tensor_rows.hpp"
#include "model/metadata.hpp"

namespace memgauge::monitor {

InventoryRequest request_live_tensors(recorder::ProcessStream& events, std::string_view device,
                                      OwnAllocations* own) {
  const std::scoped_lock lock(events);
  InventoryRequest request;
  request.is_thorough = true;
  const std::optional<DeviceId> id = events.catalog().find_device(device);
  if (own == nullptr) {
    request.takes_unlisted_on = device;
    request.expects_unlisted =
        id && (events.devices().uses_counters(*id) || events.metadata(*id, "estimate.allocated") ||
               (id == DeviceId::cpu && events.metadata(DeviceId::process, "unknown.cpu_tensors")));
  }
  events.devices().for_each_live_block([&](std::uint64_t address, const Block& block) {
    if (block.device != id) return;
    if (own != nullptr && !own->is_live(events.devices().live_block_at(address).value())) return;
    request.blocks[address] = {block.site, block.requested, events.catalog()[block.site].use, true};
    request.bytes += block.requested;
  });
  return request;
}

LiveTensors describe_live_tensors(recorder::ProcessStream& events, std::string_view device,
                                  const InventoryRequest& request, const InventorySeen& seen) {
  const std::scoped_lock lock(events);
  Catalog& catalog = events.catalog();
  LiveTensors live;
  std::vector<analysis::LiveGroup> groups;
  std::uint64_t listed = 0;
  for (const auto& [address, asked] : request.blocks) {
    analysis::LiveGroup& group = groups.emplace_back(
        analysis::LiveGroup{asked.site, catalog[asked.site], asked.requested, 1, asked.requested});
    if (const auto id = events.devices().live_block_at(address)) {
      const Block& block = events.ledger().state().blocks[index_of(*id)];
      group.bytes = block.size;
      group.round = block.round;
    }
    listed += group.bytes;
    const auto found = seen.blocks.find(address);
    if (found == seen.blocks.end()) continue;
    const BlockSeen& it = found->second;
    group.type = TensorType::parse(it.type);
    group.made_by = it.made_by;
    group.seen.retention = it.retention;
    group.seen.holder = catalog.intern(
        it.retention == event::Retention::garbage ? "the reference cycle " + it.holder : it.holder);
    if (it.retention == event::Retention::exception ||
        it.retention == event::Retention::last_traceback)
      live.in_tracebacks += group.bytes;
    if (it.retention == event::Retention::cell_output) live.in_outputs += group.bytes;
  }
  // Counters know of more than the tensors that a search can find.
  if (const auto id = catalog.find_device(device); id && request.expects_unlisted) {
    const std::uint64_t allocated = events.ledger().device(*id).now.allocated;
    if (allocated > listed) groups.push_back({{}, {}, 0, 0, allocated - listed});
  }
  analysis::ProcessView view({catalog, events.ledger()});
  live.rows = analysis::tensor_rows(view, groups, Phase::none, analysis::RowDetail::all);
  return live;
}

std::vector<OwnPeak> describe_own_peaks(recorder::ProcessStream& events, OwnAllocations& own) {
  const std::scoped_lock lock(events);
  analysis::ProcessView view({events.catalog(), own.ledger()});
  std::vector<OwnPeak> peaks;
  for (std::size_t i = index_of(DeviceId::cpu); i < events.ledger().state().devices.size(); ++i) {
    const auto id = static_cast<DeviceId>(i);
    OwnPeak found{events.catalog()[id], own.rise_of(id), 0, {}};
    if (!events.devices().uses_counters(id)) {
      found.peak = view.device(id).peak.allocated;
      found.left = view.device(id).now.allocated;
      found.lines = view.by_line(analysis::sites_at_peak(view, id));
    }
    if (found.peak > 0) peaks.push_back(std::move(found));
  }
  return peaks;
}

}  // namespace memgauge::monitor
