#pragma once

#include <tsl/robin_map.h>

#include <cstdint>

#include "model/stack_traits.hpp"

namespace memgauge {

/// Sees from allocations when a loop that has no steps comes round again: when an outermost
/// module is called a second time from the same place, or failing modules, when a line of the
/// script allocates a second time in a loop that also frees.
class LoopFinder {
 public:
  struct Allocation {
    /// Identifies the stack, and where that is known, the innermost module.
    std::uint64_t place = 0;
    StackTraits traits;
    std::uint64_t size = 0;
    bool builds_graph = false;
    /// How many frees and steps there have been so far.
    std::uint64_t frees = 0;
    std::uint64_t steps = 0;
    /// Gives something that tends to differ between calls of the outermost module. May be null.
    std::uint64_t (*call_argument)() noexcept = nullptr;
  };

  /// True if the allocation begins a new iteration. Not for backward passes and optimizers.
  bool begins_iteration(const Allocation& allocation);

 private:
  bool enters_again(std::uint64_t entry, const Allocation& allocation);

  tsl::robin_map<std::uint64_t, bool> entered_;
  /// The module call that is under way, and its first allocation.
  std::uint64_t call_ = 0;
  std::uint64_t opening_ = 0;
  std::uint64_t opening_size_ = 0;
  std::uint64_t argument_ = 0;
  bool moved_on_ = false;
  /// When the iteration began.
  std::uint64_t frees_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace memgauge
