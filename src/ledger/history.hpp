#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ledger/ledger.hpp"
#include "model/catalog.hpp"

namespace memgauge {

/// One process's events after they have passed through a ledger, and how complete they were.
struct History {
  std::string name;
  Catalog catalog;
  Ledger ledger;
  /// Allocations and frees that the totals include but whose details are missing.
  std::uint64_t lost_events = 0;
  /// The same, but left out on purpose, and the stretches of steps that they lie in.
  std::uint64_t dropped_events = 0;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> dropped_steps;
  std::uint64_t damaged_places = 0;
  bool truncated = false;
  bool still_written = false;
  /// Why its writer could not go on. The process may have.
  std::optional<std::string> write_failure;
};

/// A catalog and its ledger, of a recording or of the running process.
struct LedgerView {
  LedgerView(const Catalog& names, const Ledger& figures) : catalog(names), ledger(figures) {}
  LedgerView(const History& history)  // NOLINT(google-explicit-constructor): a view of it.
      : LedgerView(history.catalog, history.ledger) {}

  const Catalog& catalog;
  const Ledger& ledger;
};

}  // namespace memgauge
