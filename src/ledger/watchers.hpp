#pragma once

#include <functional>

#include "ledger/history.hpp"
#include "model/progress.hpp"

namespace memgauge {

/// Those who follow a history while it is read. Each may be empty.
struct Watchers {
  /// Sees each event just after the ledger has applied it. A freed block keeps its fields.
  std::function<void(const History&, const Event&)> event{};
  /// The ledger has been replaced by a checkpoint's, in which the blocks have new numbers.
  /// `after_gap` says that events are missing before it.
  std::function<void(const History&, bool after_gap)> checkpoint{};
  Progress progress{};
};

}  // namespace memgauge
