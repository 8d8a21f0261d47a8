#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"

namespace memgauge::analysis {

/// The sites of a process's leaks, which are known only at the end of its recording, for a reading
/// that starts from the beginning. The two readings number their sites differently.
class LeakedSites {
 public:
  LeakedSites() = default;
  LeakedSites(const History& ending, const ProcessReport& process);

  /// `catalog` must be the same at every call.
  bool contains(const Catalog& catalog, SiteId site);

 private:
  std::unordered_set<std::uint64_t> keys_;
  /// By SiteId.
  std::vector<std::optional<bool>> answers_;
};

/// On any device, or on the host.
bool reports_leak(const Finding& finding);

}  // namespace memgauge::analysis
