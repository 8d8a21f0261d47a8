#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/process_view.hpp"

namespace memgauge::analysis {

/// How a child process's own memory rose, start-up aside.
struct WorkerGain {
  std::string hostname;
  std::int64_t pid = 0;
  std::uint64_t bytes = 0;
  /// The part of `bytes` that it allocated, rather than copied from its parent.
  std::uint64_t allocated = 0;
  /// The part of `allocated` that it freed, and malloc kept.
  std::uint64_t freed = 0;
  /// What it could still copy.
  std::uint64_t still_shared = 0;
  /// Its busiest line, which is normally in the dataset's `__getitem__`.
  std::optional<SourceLine> where;

  [[nodiscard]] bool is_mostly_copied() const { return allocated < bytes / 2; }
};

std::optional<WorkerGain> measure_worker(ProcessView& view);

/// The longest container of Python objects that a process gave to its workers.
struct SharedDataset {
  std::string hostname;
  std::int64_t pid = 0;
  std::string name;
  std::uint64_t items = 0;
  std::optional<SourceLine> where;
};

std::optional<SharedDataset> find_shared_dataset(ProcessView& view);

/// One finding for each process whose workers grow. It replaces the workers' own growth findings.
void find_worker_growth(Report& report, std::span<const WorkerGain> gains,
                        std::span<const SharedDataset> datasets);

}  // namespace memgauge::analysis
