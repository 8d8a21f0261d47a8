#pragma once

#include <cstdint>
#include <vector>

#include "model/event.hpp"

namespace memgauge {

/// The lowest and highest of some readings, and when the last of them was taken.
struct Sample {
  Time time = 0;
  std::uint64_t step = 0;
  std::uint64_t round = 0;
  std::uint64_t low = 0;
  std::uint64_t high = 0;
};

/// A whole run's readings in a fixed space: when it is full, neighbours merge.
struct Curve {
  static constexpr std::size_t max_samples = 128;

  std::vector<Sample> samples;
  /// Readings to a sample, and how many more the last sample takes.
  std::uint64_t stride = 1;
  std::uint64_t readings_left = 0;
  std::uint64_t latest = 0;

  void add(const Sample& reading);
};

}  // namespace memgauge
