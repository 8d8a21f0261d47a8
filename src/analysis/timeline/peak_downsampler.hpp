#pragma once

#include <vector>

#include "model/timeline.hpp"

namespace memgauge::analysis {

/// Reduces any number of points to a bounded number, and never loses the highest of a stretch.
/// Time is cut into buckets, whose width doubles whenever too many are in use. Each keeps its
/// highest point and its last.
class PeakDownsampler {
 public:
  explicit PeakDownsampler(std::size_t most_points);

  /// Times must not go back.
  void add(const Point& point);
  void append_to(std::vector<Point>& points) const;

 private:
  struct Bucket {
    Point highest;
    Point last;
  };

  static void absorb(Bucket& bucket, const Point& highest, const Point& last);
  [[nodiscard]] bool holds(const Bucket& bucket, Time time) const {
    return bucket.last.time >> width_bits_ == time >> width_bits_;
  }
  void widen();

  std::size_t most_buckets_;
  unsigned width_bits_ = 0;
  std::vector<Bucket> buckets_;
};

}  // namespace memgauge::analysis
