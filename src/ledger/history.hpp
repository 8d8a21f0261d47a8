#pragma once

#include <cstdint>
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
  std::uint64_t damaged_places = 0;
  bool truncated = false;
  bool still_written = false;
};

}  // namespace memgauge
