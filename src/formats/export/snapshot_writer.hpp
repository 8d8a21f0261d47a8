#pragma once

#include <cstdint>
#include <filesystem>

#include "memgauge/report.hpp"
#include "model/progress.hpp"
#include "system/output_file.hpp"

namespace memgauge::formats {

/// Counted from 1, both ends included. What follows the last step counts as one more.
struct StepRange {
  std::uint64_t first = 1;
  std::uint64_t last = UINT64_MAX;

  [[nodiscard]] bool holds(std::uint64_t step) const { return step >= first && step <= last; }
};

/// Writes a process's GPUs as `torch.cuda.memory._dump_snapshot` would have at the end of `steps`,
/// with those steps as the trace. Returns the trace's length. Throws Error.
std::uint64_t write_snapshot(const ProcessReport& process, StepRange steps, system::OutputFile& out,
                             const Progress& progress);

}  // namespace memgauge::formats
