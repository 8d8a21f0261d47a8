#include "analysis/timeline/peak_downsampler.hpp"

#include <algorithm>

namespace memgauge::analysis {

PeakDownsampler::PeakDownsampler(std::size_t most_points)
    : most_buckets_(std::max<std::size_t>(most_points / 2, 4)) {}

void PeakDownsampler::absorb(Bucket& bucket, const Point& highest, const Point& last) {
  const std::uint64_t low = std::min(bucket.highest.low, highest.low);
  const std::uint64_t reserved = std::max(bucket.highest.reserved, highest.reserved);
  if (highest.allocated > bucket.highest.allocated) bucket.highest = highest;
  bucket.highest.low = low;
  bucket.highest.reserved = reserved;
  bucket.last = last;
}

void PeakDownsampler::add(const Point& point) {
  if (!buckets_.empty() && holds(buckets_.back(), point.time)) {
    absorb(buckets_.back(), point, point);
    return;
  }
  buckets_.push_back({point, point});
  while (buckets_.size() > most_buckets_) widen();
}

void PeakDownsampler::widen() {
  ++width_bits_;
  std::size_t last = 0;
  for (std::size_t i = 1; i < buckets_.size(); ++i) {
    if (holds(buckets_[last], buckets_[i].last.time)) {
      absorb(buckets_[last], buckets_[i].highest, buckets_[i].last);
    } else {
      buckets_[++last] = buckets_[i];
    }
  }
  buckets_.resize(last + 1);
}

void PeakDownsampler::append_to(std::vector<Point>& points) const {
  for (const auto& [highest, last] : buckets_) {
    points.push_back(highest);
    if (last.allocated != highest.allocated || last.reserved != highest.reserved ||
        last.parts != highest.parts) {
      points.push_back(last);
    }
  }
}

}  // namespace memgauge::analysis
