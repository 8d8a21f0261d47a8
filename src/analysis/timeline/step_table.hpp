#pragma once

#include <functional>
#include <vector>

#include "ledger/watchers.hpp"
#include "model/step_row.hpp"

namespace memgauge::analysis {

/// Follows one recording and hands out a row for each device as each step ends. A step of which
/// events are missing has none.
class StepTable {
 public:
  explicit StepTable(std::function<void(const StepRow&)> take_row) : take_(std::move(take_row)) {}

  /// This must outlive them.
  Watchers watchers();
  /// Gives the rows of what followed the last step, if anything did.
  void finish(const History& history);

 private:
  struct Tally {
    Level peak;
    TextId peak_stage{};
    /// The device's counts when the step began.
    std::uint64_t events = 0;
    std::uint64_t ooms = 0;
    bool was_read = false;
  };

  void see(const History& history, const Event& event);
  void reach(DeviceId device, Level level, TextId stage);
  void give_rows(const History& history, std::optional<std::uint64_t> step);
  void begin_step(const History& history);

  std::function<void(const StepRow&)> take_;
  /// By DeviceId.
  std::vector<Tally> tallies_;
  Time start_ = 0;
  bool is_whole_ = true;
};

}  // namespace memgauge::analysis
