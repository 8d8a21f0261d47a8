#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "memgauge/report.hpp"

namespace memgauge::simulate {

/// A cause of docs/causes.md, with what an edit of the program needs to know about it.
struct PeakCause {
  struct Deletion {
    std::string variable;
    SourceLine assigned;
    /// The variable can go after this line of the same function.
    std::uint32_t last_use = 0;
  };

  Cause cause{};
  std::uint64_t bytes = 0;
  std::optional<SourceLine> where;
  std::vector<Deletion> deletions;
  /// A reference cycle holds some of it.
  bool is_garbage = false;
  /// A loop collects it.
  bool piles_up = false;
};

/// Those that take a hundredth or more of the fullest GPU, at its failure or else at its peak.
/// It reads the recording again. Throws Error.
std::vector<PeakCause> find_peak_causes(const Report& report);

}  // namespace memgauge::simulate
