#include "monitor/release_policy.hpp"

#include <algorithm>

#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::monitor {
namespace {

constexpr std::uint64_t shortest_wait = 8;
constexpr std::uint64_t longest_wait = 256;
/// Of the device, but on a small one enough for a context or an NCCL group.
constexpr Fraction nearly_full_share{1, 10};
constexpr std::uint64_t context_bytes = 512 * mib;
constexpr Fraction most_for_context{1, 4};
/// Less helps nobody enough to pay for the synchronisation.
constexpr Fraction worthwhile_share{1, 50};
constexpr std::uint64_t worthwhile_bytes = 64 * mib;

std::uint64_t nearly_full_below(std::uint64_t total) {
  return std::max(nearly_full_share.of(total), std::min(context_bytes, most_for_context.of(total)));
}

std::uint64_t worthwhile_from(std::uint64_t total) {
  return std::max(worthwhile_share.of(total), worthwhile_bytes);
}

}  // namespace

ReleaseDecision ReleasePolicy::decide(std::uint64_t free, std::uint64_t total,
                                      const std::function<std::uint64_t()>& releasable) {
  ++since_release_;
  const std::string state = format_size(free) + " of " + format_size(total) + " is free";
  if (free >= nearly_full_below(total)) return {false, "no pressure: " + state};
  const std::uint64_t bytes = releasable();
  if (bytes < worthwhile_from(total)) {
    return {false, state + ", but only " + format_size(bytes) + " of the cache could be returned"};
  }
  if (!judged_) {
    // A cache that is back at once is one that the training itself needs.
    wait_ = since_release_ <= 2 ? std::clamp(2 * wait_, shortest_wait, longest_wait) : 0;
    judged_ = true;
  }
  if (since_release_ <= wait_ && bytes < 2 * last_released_) {
    return {false,
            "waiting a few steps, because the cache filled again right after the last release"};
  }
  since_release_ = 0;
  last_released_ = bytes;
  judged_ = false;
  return {true, "under pressure: only " + state};
}

}  // namespace memgauge::monitor
