#include "analysis/findings/baseline_rise.hpp"

#include <algorithm>
#include <array>
#include "model/fraction.hpp"

namespace memgauge::analysis {
namespace {

/// The first is warm-up, and each of the others must lie above the one before.
constexpr std::uint64_t parts = 5;
/// With less, a part would be a single reading.
constexpr std::uint64_t shortest_span = 2 * parts;
/// Of a part.
constexpr Fraction last_stretch{1, 4};
/// Of the whole gain. Less is a plateau with noise.
constexpr Fraction least_rise_in_part{1, 16};

/// A reading holds until the next, so the one before `begin` counts too.
std::uint64_t floor_between(const Curve& curve, Clock clock, std::uint64_t begin,
                            std::uint64_t end) {
  std::uint64_t floor = value_at(curve, clock, begin);
  for (const Sample& sample : curve.samples) {
    if (sample.*clock > begin && sample.*clock < end) floor = std::min(floor, sample.low);
  }
  return floor;
}

}  // namespace

std::uint64_t value_at(const Curve& curve, Clock clock, std::uint64_t when) {
  std::uint64_t value = curve.samples.empty() ? 0 : curve.samples.front().low;
  for (const Sample& sample : curve.samples) {
    if (sample.*clock <= when) value = sample.low;
  }
  return value;
}

std::optional<BaselineRise> steady_rise(const Curve& curve, Clock clock, std::uint64_t begin,
                                        std::uint64_t end) {
  if (end < begin + shortest_span) return std::nullopt;
  const std::uint64_t part = (end - begin) / parts;
  const std::uint64_t start = end - ((parts - 1) * part);
  // The last floor is that of the very end, so that a plateau in the last part shows.
  const std::array<std::uint64_t, parts + 1> edges{
      start,
      start + part,
      start + (2 * part),
      start + (3 * part),
      end - std::max<std::uint64_t>(last_stretch.of(part), 1),
      end};
  std::array<std::uint64_t, parts> floors{};
  for (std::size_t i = 0; i < floors.size(); ++i) {
    floors.at(i) = floor_between(curve, clock, edges.at(i), edges.at(i + 1));
  }
  if (floors.back() <= floors.front()) return std::nullopt;
  const BaselineRise baseline{floors.front(), floors.back(), edges[parts - 1] - edges[0]};
  for (std::size_t i = 1; i < floors.size(); ++i) {
    if (floors.at(i) <= floors.at(i - 1) + least_rise_in_part.of(baseline.gain()))
      return std::nullopt;
  }
  return baseline;
}

}  // namespace memgauge::analysis
