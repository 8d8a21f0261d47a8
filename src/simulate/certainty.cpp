#include "simulate/certainty.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::simulate {
namespace {

/// Of the memory at the peak that is not the model's own.
constexpr Fraction share_of_invented_size{1, 2};
constexpr Fraction share_of_invented_branch{1, 10};
/// PyTorch frees its cache before it fails. This much more than the tensors may be lost in holes.
constexpr Fraction most_fragmentation{1, 4};

void size_steering(const HighestPeak& need, Caveat& caveat) {
  const std::uint64_t steerable = saturating_sub(need.allocated, need.model);
  if (caveat.kind == "shape") caveat.size = share_of_invented_size.of(steerable);
  if (caveat.kind == "control_flow") caveat.size = share_of_invented_branch.of(steerable);
}

}  // namespace

std::pair<std::uint64_t, std::uint64_t> range_of_need(const HighestPeak& need,
                                                      std::uint64_t capacity,
                                                      const std::vector<Caveat>& caveats) {
  // Caveats of one kind are about the same bytes.
  std::map<std::string, const Caveat*> kinds;
  for (const Caveat& caveat : caveats) kinds[caveat.kind] = &caveat;
  std::uint64_t below = margin_below.of(need.reserved);
  std::uint64_t above = margin_above.of(need.reserved);
  std::uint64_t unavoidable = need.allocated + most_fragmentation.of(need.allocated);
  for (const auto& [kind, caveat] : kinds) {
    const std::uint64_t size = caveat->size.value_or(0);
    above += size;
    if (caveat->errs == "either") below += size;
    if (kind != "cudnn") unavoidable += size;  // PyTorch does without a workspace if it must.
  }
  const std::uint64_t low = saturating_sub(need.reserved, below);
  std::uint64_t high = need.reserved + above;
  if (need.reserved <= capacity && unavoidable <= capacity) high = std::min(high, capacity);
  return {low, high};
}

void judge_certainty(const HighestPeak& need, std::uint64_t capacity, Fit& fit,
                     std::vector<Caveat>& caveats) {
  for (Caveat& caveat : caveats) size_steering(need, caveat);
  const auto [low, high] = range_of_need(need, capacity, caveats);
  fit.needs_range = {low, high};
  fit.certain = fit.fits.value_or(false) ? high <= capacity : low > capacity;
  // With a line, or without a size, it may be off by any amount.
  for (Caveat& caveat : caveats) {
    caveat.matters = caveat.where || !caveat.size || (!*fit.certain && *caveat.size > 0);
  }
}

}  // namespace memgauge::simulate
