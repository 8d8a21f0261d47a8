#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "ledger/state.hpp"
#include "model/catalog.hpp"
#include "model/event.hpp"

namespace memgauge {

/// Live blocks, segments, totals and nested peaks, from events. An allocation or a free costs the
/// same however many stages are open. Events that name an unknown block or stage are ignored.
class Ledger {
 public:
  Ledger() = default;
  explicit Ledger(LedgerState state) : state_(std::move(state)) {}

  template <class Kind>
  void apply(Time time, const Kind& event) {
    state_.time = time;
    state_.at_step_edge = false;
    on(event);
  }

  /// Forgets the past: peaks, counts and finished stages. What is live or open stays.
  void restart(Time time);

  void end_open_stages();

  [[nodiscard]] const LedgerState& state() const { return state_; }
  [[nodiscard]] const DeviceState& device(DeviceId id) const;

  /// An open stage's figures so far, on each used device.
  [[nodiscard]] std::map<DeviceId, Span> spans(StageId stage) const;

 private:
  void on(const Event& event);
  void on(const event::Allocate& event);
  void on(const event::Free& event);
  void on(const event::Reusable& event);
  void on(const event::SegmentAdd& event);
  void on(const event::SegmentRemove& event);
  void on(const event::OutOfMemory& event);
  void on(const event::CacheRelease& event);
  void on(const event::Totals& event);
  void on(const event::Retries& event);
  void on(const event::Metadata& event);
  void on(const event::StageBegin& event);
  void on(const event::StageEnd& event);
  void on(const event::Step& event);
  void on(const event::DriverRead& event);
  void on(const event::Iteration& event);
  void on(const event::Reassign& event);
  void on(const event::Collected& event);
  void on(const event::Held& event);
  void on(const event::HostRead& event);
  void on(const event::Described& event);
  void on(const event::Read& event);
  void on(const event::Inventory& event);
  void on(const event::CellBegin& event);
  void on(const event::CellEnd& event);
  // These matter to a replay, and change no total.
  void on(const event::StreamUse& /*event*/) {}
  void on(const event::Pool& /*event*/) {}

  DeviceState& use(DeviceId id);
  Block* live_block(BlockId id);
  SiteBytes& site_for_change(SiteId site, DeviceId device);
  SiteBytes& add_to_site(const Block& block);
  SiteBytes& take_from_site(const Block& block);
  void sample(DeviceState& device) const;
  void forget_start_up();
  void reach(DeviceState& device, Level level, SiteId site, TextId stage = {}) const;
  void fold_windows(std::map<DeviceId, Span>& spans) const;
  void start_windows();
  CellRun* running_cell();
  void open_cell(TextId name);
  void blame_latest_failure(const CellRun& cell);
  StageTotals& totals_of(const event::StageBegin& entry);

  LedgerState state_;
};

/// The current value of a metadata key.
std::optional<std::string_view> find_metadata(const Catalog& catalog, const DeviceState& device,
                                              std::string_view key);

}  // namespace memgauge
