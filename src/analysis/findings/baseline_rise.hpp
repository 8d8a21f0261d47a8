#pragma once

#include <cstdint>
#include <optional>

#include "ledger/curve.hpp"

// What a curve of readings does over a run.
namespace memgauge::analysis {

/// Which of a sample's clocks to go by.
using Clock = std::uint64_t Sample::*;

struct BaselineRise {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  /// On the clock.
  std::uint64_t length = 0;

  [[nodiscard]] std::uint64_t gain() const { return to - from; }
  [[nodiscard]] std::uint64_t rate() const { return gain() / length; }
};

/// The latest reading by `when`, or failing that, the first.
std::uint64_t value_at(const Curve& curve, Clock clock, std::uint64_t when);

/// The rise of the curve's floor between `begin` and `end`, if it rose all along. The first fifth
/// is warm-up. The rest is cut into four, and each part must lie above the one before.
std::optional<BaselineRise> steady_rise(const Curve& curve, Clock clock, std::uint64_t begin,
                                        std::uint64_t end);

}  // namespace memgauge::analysis
