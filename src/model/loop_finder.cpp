#include "model/loop_finder.hpp"

namespace memgauge {

bool LoopFinder::begins_iteration(const Allocation& allocation) {
  if (allocation.steps != steps_) {
    entered_.clear();
    call_ = 0;
    steps_ = allocation.steps;
    frees_ = allocation.frees;
  }
  const StackTraits& traits = allocation.traits;
  const std::uint64_t place = hash_of(allocation.place);
  std::uint64_t entry = place;
  if (traits.in_module()) {
    entry = hash_of(traits.module_call, 0);
    // One operation may allocate several blocks, as for a result and a workspace.
    const bool reopens = place == opening_ && (moved_on_ || allocation.size == opening_size_);
    moved_on_ |= place != opening_;
    if (entry == call_ && !reopens) return false;
    // A recurrence inside one call comes back to the same place too, with the same argument.
    const std::uint64_t argument =
        allocation.call_argument == nullptr ? 0 : allocation.call_argument();
    if (entry == call_ && allocation.builds_graph && argument == argument_) return false;
    argument_ = argument;
    call_ = entry;
    opening_ = place;
    opening_size_ = allocation.size;
    moved_on_ = false;
  } else {
    call_ = 0;
    // A loop that builds a graph without modules is a model's layers.
    if (!traits.ends_in_script || allocation.builds_graph) return false;
  }
  return enters_again(entry, allocation);
}

[[gnu::noinline]] bool LoopFinder::enters_again(std::uint64_t entry, const Allocation& allocation) {
  // No loop has this many places, but a program that generates code never stops meeting new ones.
  constexpr std::size_t most_places = 16'000;
  if (entered_.size() >= most_places) entered_.clear();
  if (entered_.try_emplace(entry).second) return false;
  if (!allocation.traits.in_module() && allocation.frees == frees_) return false;
  if (entered_.size() > 1) {
    entered_.clear();
    entered_.try_emplace(entry);
  }
  frees_ = allocation.frees;
  return true;
}

}  // namespace memgauge
