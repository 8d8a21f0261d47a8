#pragma once

#include <cstdint>
#include <vector>

#include "model/ids.hpp"

namespace memgauge {

/// Hands out BlockIds, the most recently returned first, so that they stay few and small.
/// The recording format depends on this order.
class BlockNumbers {
 public:
  BlockId take() {
    if (returned_.empty()) return static_cast<BlockId>(count_++);
    const BlockId id = returned_.back();
    returned_.pop_back();
    return id;
  }

  void give_back(BlockId id) { returned_.push_back(id); }

 private:
  std::vector<BlockId> returned_;
  std::uint32_t count_ = 0;
};

}  // namespace memgauge
