#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/process_view.hpp"
#include "model/fraction.hpp"

namespace memgauge::analysis {

enum class GrowthKind : std::uint8_t {
  /// Still setting new highs, step after step.
  by_step,
  /// The same, in a loop that has no steps.
  by_iteration,
  /// It has been this high before, and was given back.
  recurring,
  /// The cycle collector frees it, or could.
  garbage,
  /// Each step's own tensors are larger than the last's; nothing piles up.
  larger_steps
};

/// What growth is judged against: the notebook's cell in which it last rose, or else the whole run.
struct Stretch {
  /// Null for the whole run.
  const CellRun* cell = nullptr;
  /// The ledger's counts at its end.
  std::uint64_t steps = 0;
  std::uint64_t rounds = 0;
  /// Of the device's allocated bytes.
  std::uint64_t peak = 0;
  bool has_steps = false;
  /// A later cell has run.
  bool is_past = false;
};

/// The sites of one device that keep more and more, in the same manner.
struct Growth {
  DeviceId device{};
  GrowthKind kind{};
  Stretch stretch;
  /// Allocated bytes gained, by site and in all, and how many of them are still live.
  std::vector<SiteAmount> sites;
  std::uint64_t gained = 0;
  std::uint64_t kept = 0;
  /// For each step, or where `per_iteration` is set, each iteration.
  std::uint64_t requested_rate = 0;
  std::uint64_t allocated_rate = 0;
  bool per_iteration = false;
  /// The steps or iterations that saw a rise.
  std::uint64_t rises = 0;
  /// Earlier climbs that were given back.
  std::uint64_t falls = 0;
  /// More blocks, rather than a larger one that replaces the last.
  bool piles_up = false;
  /// Rises have become much rarer, as when a cache fills.
  bool slows = false;
  /// Most of it is a graph that is being built.
  bool has_gradients = false;
  std::optional<event::Held> holder;

  /// By a later cell of the notebook.
  [[nodiscard]] bool was_freed() const { return stretch.is_past && !is_most_of(kept, gained); }
};

/// Largest first. Growth that has levelled off, or is too small to matter, is left out.
/// Takes time by the number of sites.
std::vector<Growth> measure_growth(const ProcessView& view, DeviceId device);

/// Fills in a finding's rate, holder, line and evidence.
void describe_growth(ProcessView& view, const Growth& growth, Finding& finding);

/// For a finding without a holder: says so, if the metadata `key` tells of a search that gave up.
void note_unfinished_search(const ProcessView& view, std::string_view key, Finding& finding);

/// "7.8 MiB a step".
std::string format_rate(const Growth& growth);

}  // namespace memgauge::analysis
