#include "analysis/timeline/step_table.hpp"

#include "analysis/metadata_reader.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {

Watchers StepTable::watchers() {
  return {[this](const History& history, const Event& event) { see(history, event); },
          [this](const History& history, bool after_gap) {
            const MetadataReader metadata(history, DeviceId::process);
            start_ = metadata.number<Time>(metadata::recording_start).value_or(0);
            const bool at_edge = history.ledger.state().at_step_edge;
            if (tallies_.empty() || at_edge) begin_step(history);
            is_whole_ = is_whole_ && (!after_gap || at_edge);
          }};
}

void StepTable::reach(DeviceId device, Level level, TextId stage) {
  Tally& tally = grown_to(tallies_, device);
  if (level.allocated > tally.peak.allocated) {
    tally.peak.allocated = level.allocated;
    tally.peak_stage = stage;
  }
  tally.peak.reserved = std::max(tally.peak.reserved, level.reserved);
}

void StepTable::see(const History& history, const Event& event) {
  if (const auto* block = std::get_if<event::Allocate>(&event)) {
    reach(block->device, history.ledger.device(block->device).now, block->stage);
  } else if (const auto* segment = std::get_if<event::SegmentAdd>(&event)) {
    reach(segment->device, history.ledger.device(segment->device).now, TextId::none);
  } else if (const auto* totals = std::get_if<event::Totals>(&event)) {
    reach(totals->device, totals->peak, TextId::none);
    reach(totals->device, totals->now, TextId::none);
    tallies_[index_of(totals->device)].was_read = true;
  } else if (std::holds_alternative<event::Step>(event)) {
    give_rows(history, history.ledger.state().steps);
    begin_step(history);
  }
}

void StepTable::begin_step(const History& history) {
  is_whole_ = true;
  tallies_.clear();
  for (const DeviceState& device : history.ledger.state().devices) {
    tallies_.push_back({device.now, TextId::none, device.events, device.ooms});
  }
}

void StepTable::give_rows(const History& history, std::optional<std::uint64_t> step) {
  if (!is_whole_) return;
  const LedgerState& state = history.ledger.state();
  const DeviceState& host = history.ledger.device(DeviceId::host);
  for (std::size_t i = index_of(DeviceId::cpu); i < state.devices.size(); ++i) {
    const DeviceState& device = state.devices[i];
    const auto id = static_cast<DeviceId>(i);
    const Tally& tally = grown_to(tallies_, id);
    const bool was_idle = device.events == tally.events && device.ooms == tally.ooms;
    if (!device.used || id == DeviceId::pinned || (!step && was_idle && !tally.was_read)) continue;
    const TextId stage = tally.peak_stage;
    take_({step, saturating_sub(state.time, start_), history.catalog[id], device.now, tally.peak,
           stage == TextId::none ? std::nullopt : std::optional(history.catalog[stage]),
           device.events - tally.events, device.ooms - tally.ooms,
           host.used ? std::optional(host.now.allocated) : std::nullopt});
  }
}

void StepTable::finish(const History& history) { give_rows(history, std::nullopt); }

}  // namespace memgauge::analysis
