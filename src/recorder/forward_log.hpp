#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "model/ids.hpp"

namespace memgauge::recorder {

/// Where the latest nodes of autograd's graphs were made, by their sequence numbers.
class ForwardLog {
 public:
  struct Entry {
    std::uint64_t node = UINT64_MAX;
    StackId stack = StackId::none;
    TextId module = TextId::none;
  };

  /// A node that allocated nothing, such as a view's, goes with the next one that did.
  void add(std::uint64_t first_node, std::uint64_t end_node, StackId stack, TextId module) {
    if (entries_.empty()) entries_.resize(capacity);
    for (std::uint64_t node = std::max(first_node, end_node - std::min(end_node, longest_run));
         node < end_node; ++node) {
      entries_[node % capacity] = {node, stack, module};
    }
  }

  [[nodiscard]] const Entry* find(std::uint64_t node) const {
    if (entries_.empty() || node == UINT64_MAX) return nullptr;
    const Entry& entry = entries_[node % capacity];
    return entry.node == node ? &entry : nullptr;
  }

 private:
  static constexpr std::uint64_t capacity = 1U << 15U;
  static constexpr std::uint64_t longest_run = 64;

  std::vector<Entry> entries_;
};

}  // namespace memgauge::recorder
