#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

/// What a process's host memory was doing when its recording ended.
struct FinalHostState {
  std::string hostname;
  std::int64_t pid = 0;
  std::uint64_t resident = 0;
  /// Since the last step ended, or without steps, in the last tenth of its time.
  std::uint64_t late_gain = 0;
  /// The line with the most CPU tensors.
  std::optional<LineBytes> largest;
  bool ran_out_of_shm = false;
  std::optional<SourceLine> exception_line;
};

FinalHostState describe_final_host_state(ProcessView& view);

/// A machine whose recording breaks off: its recorder died with the job, so no kill was counted.
struct MachineEnding {
  std::string hostname;
  /// Its cgroup is known to be killed as a whole.
  bool kills_together = false;
};

/// Nothing if the recording has an ending, or the kernel is known to kill one process at a time.
std::optional<MachineEnding> find_lost_machine(const History& machine);

/// Kills by the kernel, and limits that were nearly or wholly reached. Needs the job's outcome and
/// its other findings, to whose growth it adds deadlines.
void find_host_limits(Report& report, std::span<const FinalHostState> endings,
                      std::span<const MachineEnding> lost_machines);

}  // namespace memgauge::analysis
