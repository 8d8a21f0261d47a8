#include "values/layout.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace memgauge::values {

Layout Layout::contiguous(DType dtype, std::vector<std::uint64_t> shape) {
  std::vector<std::uint64_t> strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::uint64_t{1},
                      std::multiplies());
  return {dtype, 0, std::move(shape), std::move(strides)};
}

std::uint64_t Layout::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

std::uint64_t Layout::span() const {
  std::uint64_t last = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) return 0;
    last += (shape[i] - 1) * strides[i];
  }
  return (last + 1) * dtype.size;
}

bool Layout::is_dense() const {
  if (span() != bytes()) return false;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> dimensions;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1) dimensions.emplace_back(strides[i], shape[i]);
  }
  std::ranges::sort(dimensions);
  std::uint64_t expected = 1;
  return std::ranges::all_of(dimensions, [&expected](const auto& dimension) {
    return dimension.first == std::exchange(expected, expected * dimension.second);
  });
}

bool Layout::covers(std::uint64_t block_size) const {
  return offset == 0 && bytes() >= block_size && is_dense();
}

bool Layout::is_stored_like(const Layout& other) const {
  return dtype == other.dtype && shape == other.shape && strides == other.strides &&
         is_conjugate == other.is_conjugate && is_negated == other.is_negated && is_dense();
}

}  // namespace memgauge::values
