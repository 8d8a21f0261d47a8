#pragma once

#include <map>
#include <span>

#include "analysis/process_view.hpp"
#include "model/exit_status.hpp"

namespace memgauge::analysis {

/// When one rank dies, all do. This finds the one that did not merely follow.
class FirstFailureFinder {
 public:
  void add(ProcessView& view, const ProcessReport& process);

  /// Nothing for a job of one rank, or where the recordings do not tell.
  [[nodiscard]] std::optional<FirstFailure> first_in(const Report& report,
                                                     std::span<const ExitStatus> commands) const;

 private:
  struct RankEnding {
    /// Unix time.
    double time = 0;
    bool lost_its_peer = false;
    std::optional<SourceLine> where;
  };

  /// By the recording's name.
  std::map<std::string, RankEnding> endings_;
  /// By rank: the signal that killed it, as its launcher tells.
  std::map<std::int64_t, int> signals_;
};

}  // namespace memgauge::analysis
