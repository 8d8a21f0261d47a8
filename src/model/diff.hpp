#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "memgauge/report.hpp"

// What changed between two runs. docs/views.md describes every field.

namespace memgauge {

/// A side is empty where that run has no such thing.
struct Change {
  std::string name;
  std::optional<std::uint64_t> before;
  std::optional<std::uint64_t> after;

  [[nodiscard]] std::int64_t growth() const {
    return static_cast<std::int64_t>(after.value_or(0) - before.value_or(0));
  }
};

struct LineChange {
  std::optional<SourceLine> was;
  std::optional<SourceLine> is;
  Change bytes;
};

/// The lists have the largest changes first.
struct DeviceDiff {
  std::optional<std::int64_t> rank;
  std::string device;
  Change peak_allocated;
  Change peak_reserved;
  std::vector<Change> categories;
  /// cuBLAS's part of the category `other`.
  Change workspaces;
  std::vector<Change> stages;
  std::vector<Change> modules;
  std::vector<LineChange> lines;
};

struct Diff {
  Outcome outcome_before = Outcome::unknown;
  Outcome outcome_after = Outcome::unknown;
  /// Neither run has a recording that is missing, truncated or damaged.
  bool complete = true;
  /// Why the second run's peak may be too low, if it may: "failed".
  std::string why_after_is_partial;
  /// Both runs have the same ranks and GPUs.
  bool is_like_for_like = true;
  /// The one whose peak changed most comes first; CPU tensors beside a GPU come last.
  std::vector<DeviceDiff> devices;
  Change peak_rss;
  /// Of the kinds that only one of the runs has.
  std::vector<Finding> new_findings;
  std::vector<Finding> gone_findings;
  std::vector<std::string> notices;
};

}  // namespace memgauge
