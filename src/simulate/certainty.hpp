#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "memgauge/report.hpp"
#include "model/fraction.hpp"
#include "simulate/fit.hpp"

// How far `fit`'s figure may be from a real GPU's. docs/accuracy.md has the errors that set the
// margins.
namespace memgauge::simulate {

/// Most errors against real GPUs are on the low side.
constexpr Fraction margin_below{55, 10000};
constexpr Fraction margin_above{54, 1000};

/// Gives `fit` its range around `need`, says if the answer is certain, and sizes the caveats.
/// `capacity` is what the allocator could have had in the trial that gave the answer.
void judge_certainty(const HighestPeak& need, std::uint64_t capacity, Fit& fit,
                     std::vector<Caveat>& caveats);

/// The least and the most that a real GPU of that capacity probably needs. Call it after
/// `judge_certainty`, which gives the caveats their sizes.
std::pair<std::uint64_t, std::uint64_t> range_of_need(const HighestPeak& need,
                                                      std::uint64_t capacity,
                                                      const std::vector<Caveat>& caveats);

}  // namespace memgauge::simulate
