#pragma once

#include <cstdint>

namespace memgauge {

/// A threshold that is relative to some amount, in whole numbers.
struct Fraction {
  std::uint64_t numerator = 1;
  std::uint64_t denominator = 1;

  /// Rounded down.
  [[nodiscard]] constexpr std::uint64_t of(std::uint64_t amount) const {
    return (amount / denominator * numerator) + (amount % denominator * numerator / denominator);
  }
};

constexpr bool is_most_of(std::uint64_t part, std::uint64_t whole) { return part > whole / 2; }

}  // namespace memgauge
