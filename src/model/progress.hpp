#pragma once

#include <functional>

namespace memgauge {

/// Is told, now and then, the fraction of some work that is done. It may be empty, and it may
/// throw to cancel the work.
using Progress = std::function<void(double fraction)>;

/// For the part of the work that lies between two fractions.
inline Progress part_of(const Progress& whole, double from, double to) {
  if (!whole) return {};
  return [whole, from, to](double fraction) { whole(from + (fraction * (to - from))); };
}

}  // namespace memgauge
