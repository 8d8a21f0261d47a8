#pragma once

#include <span>
#include <string>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/exit_status.hpp"

namespace memgauge::analysis {

/// Builds a job's report one process at a time, so that only one history is ever in memory.
class ReportBuilder {
 public:
  void add(History history);
  void add_machine(const History& history);
  void add_unreadable(const std::string& why);
  void add_notice(const std::string& notice);
  Report finish(std::span<const ExitStatus> commands) &&;

 private:
  void add_notices(const History& history);

  Report report_;
};

/// The devices whose peak reserved bytes (or allocated, if that is all there is) exceed `budget`.
/// Throws Error if there are none but the report is not complete.
std::vector<std::string> over_budget(const Report& report, std::uint64_t budget);

}  // namespace memgauge::analysis
