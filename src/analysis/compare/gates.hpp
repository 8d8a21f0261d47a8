#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "memgauge/report.hpp"
#include "model/diff.hpp"

// Checks for a user's CI. Each gives a sentence for every breach. A partial run proves
// nothing by having none, so then they throw Error.
namespace memgauge::analysis {

struct Breaches {
  /// Devices whose peak reserved bytes (or allocated, if that is all there is) exceed the budget.
  std::vector<std::string> excesses;
  std::vector<std::string> findings;
  /// What a reader might wrongly take a pass to rule out.
  std::vector<std::string> passed_over;
};

/// A size, but not a small number without a unit, which was meant as GiB or MiB. Throws Error.
std::uint64_t parse_budget(std::string_view text);

/// Throws Error unless `name` is a kind of finding or a severity.
void check_kind(std::string_view name);

/// Each of `kinds` is a kind of finding, or a severity that stands for the graver ones too.
Breaches breaches_of(const Report& report, std::optional<std::uint64_t> budget,
                     const std::vector<std::string>& kinds);

/// The devices whose peak allocated bytes grew by more than `allowance`, a size or a percentage
/// such as "5%", and a second run that is the first to run out of memory. Throws Error if the
/// allowance is neither.
std::vector<std::string> grown_past(const Diff& diff, std::string_view allowance);

}  // namespace memgauge::analysis
