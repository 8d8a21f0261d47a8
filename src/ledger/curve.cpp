#include "ledger/curve.hpp"

#include <algorithm>

namespace memgauge {
namespace {

Sample merged(const Sample& earlier, Sample later) {
  later.low = std::min(earlier.low, later.low);
  later.high = std::max(earlier.high, later.high);
  return later;
}

}  // namespace

void Curve::add(const Sample& reading) {
  latest = reading.low;
  if (readings_left > 0 && !samples.empty()) {
    samples.back() = merged(samples.back(), reading);
    --readings_left;
    return;
  }
  if (samples.size() >= max_samples) {
    const std::size_t pairs = samples.size() / 2;
    for (std::size_t i = 0; i < pairs; ++i)
      samples[i] = merged(samples[2 * i], samples[(2 * i) + 1]);
    samples.resize(pairs);
    stride *= 2;
  }
  samples.push_back(reading);
  readings_left = stride - 1;
}

}  // namespace memgauge
