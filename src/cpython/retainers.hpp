#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "cpython/object_walk.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// Memory that a walk found at one of its objects.
struct Retainer {
  ObjectWalk::Index at = 0;
  std::uint64_t bytes = 0;
  /// None for memory other than a tensor's.
  SiteId site{};
  bool is_small_view = false;
  /// A tensor's block has a retainer for each way to it. All but the first found are repeats.
  bool is_repeat = false;
  bool is_in_graph = false;
  std::uint64_t block = 0;
};

/// Follows the weight down from the variables to where it fans out, which is the container that
/// grows, and repeats for what that leaves. Largest first.
std::vector<monitor::HolderSeen> name_holders(const ObjectWalk& walk,
                                              std::vector<Retainer> retainers,
                                              std::size_t most_holders);

/// The same for tensors' blocks, which several containers may share, as a batch does with the
/// buffer that it was drawn from. A block goes to the one that holds the most. `lines` are for
/// the containers whose line is known.
std::vector<monitor::HolderSeen> name_block_holders(
    const ObjectWalk& walk, std::vector<Retainer> retainers,
    const std::map<ObjectWalk::Index, SourceLine>& lines, std::size_t most_holders);

}  // namespace memgauge::cpython
