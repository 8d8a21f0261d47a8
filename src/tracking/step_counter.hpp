#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace memgauge::tracking {

/// Decides which calls complete a training step.
class StepCounter {
 public:
  /// Optimizers that step after the same backward pass share one step. `optimizer` also tells
  /// apart the shares of the parameters that one optimizer is given in turn.
  bool optimizer_stepped(std::uint64_t optimizer, std::uint64_t backward_passes) {
    if (manual_) return false;
    const bool shares = !stepped_.empty() && backward_passes == backward_passes_ &&
                        std::ranges::find(stepped_, optimizer) == stepped_.end();
    if (!shares) stepped_.clear();
    stepped_.push_back(optimizer);
    backward_passes_ = backward_passes;
    return !shares;
  }

  /// A program that marks its own steps takes over. Its first mark may follow an optimizer's step,
  /// which was counted already.
  bool marked_by_program() {
    const bool counted = !manual_ && !stepped_.empty();
    manual_ = true;
    return !counted;
  }

 private:
  std::vector<std::uint64_t> stepped_;
  std::uint64_t backward_passes_ = 0;
  bool manual_ = false;
};

}  // namespace memgauge::tracking
