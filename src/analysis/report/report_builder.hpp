#pragma once

#include <set>
#include <span>
#include <string>

#include "analysis/findings/host_limit.hpp"
#include "analysis/findings/worker_growth.hpp"
#include "analysis/outcome.hpp"
#include "analysis/report/first_failure.hpp"
#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/exit_status.hpp"
#include "model/replay_result.hpp"

namespace memgauge::analysis {

/// Builds a job's report one process at a time, so that only one history is ever in memory.
class ReportBuilder {
 public:
  void add(History history, const std::optional<ReplayResult>& replayed = std::nullopt);
  /// Other nodes' files are left out on purpose, so their ranks are not missed.
  void cover_one_node() { is_whole_job_ = false; }
  void add_machine(const History& history);
  void add_unreadable(const std::string& why);
  /// A stretch or a process that went unmeasured.
  void add_gap(const std::string& why);
  void add_notice(const std::string& notice);
  Report finish(std::span<const ExitStatus> commands) &&;

 private:
  void add_notices(const History& history);
  void add_gaps(const History& history);
  void note_lost_endings(std::span<const ExitStatus> commands);
  void note_dropped_detail();
  void note_missing_ranks();

  Report report_;
  std::vector<WorkerGain> worker_gains_;
  std::vector<SharedDataset> datasets_;
  std::vector<FinalHostState> endings_;
  std::vector<MachineEnding> lost_machines_;
  FirstFailureFinder first_failure_;
  /// Places in the report, of workers that a pool may have let go without a word.
  std::vector<std::size_t> pooled_;
  bool has_driver_finished_ = false;
  bool is_whole_job_ = true;
  /// Of the process that started last, since an elastic job may shrink.
  std::pair<double, std::uint64_t> started_and_world_size_;
  std::set<std::string> notices_;
  /// By the recording's name.
  std::map<std::string, std::string> dropped_steps_;
};

}  // namespace memgauge::analysis
