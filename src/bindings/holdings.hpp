#pragma once

#include <cstdint>
#include <vector>

#include "bindings/object_walk.hpp"
#include "monitor/inquiry.hpp"

namespace memgauge::bindings {

/// Memory that a walk found at one of its objects.
struct Holding {
  ObjectWalk::Index at = 0;
  std::uint64_t bytes = 0;
  /// None for memory other than a tensor's.
  SiteId site{};
  bool is_small_view = false;
};

/// Follows the weight down from the variables to where it fans out, which is the container that
/// grows, and repeats for what that leaves. Largest first.
std::vector<monitor::HolderSeen> name_holders(const ObjectWalk& walk, std::vector<Holding> holdings,
                                              std::size_t most_holders);

}  // namespace memgauge::bindings
