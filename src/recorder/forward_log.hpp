#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tracking/record.hpp"

namespace memgauge::recorder {

/// Where the latest nodes of autograd's graphs were made, by their sequence numbers.
class ForwardLog {
 public:
  struct Entry {
    tracking::NodeNumber node = tracking::no_node;
    StackId stack = StackId::none;
    TextId module = TextId::none;
  };

  /// A node that allocated nothing, such as a view's, goes with the next one that did.
  void add(tracking::NodeNumber first_node, tracking::NodeNumber end_node, StackId stack,
           TextId module) {
    if (entries_.empty()) entries_.resize(capacity);
    // The numbers wrap round.
    for (auto node = end_node - std::min(end_node - first_node, longest_run); node != end_node;
         ++node) {
      entries_[node % capacity] = {node, stack, module};
    }
  }

  [[nodiscard]] const Entry* find(tracking::NodeNumber node) const {
    if (entries_.empty() || node == tracking::no_node) return nullptr;
    const Entry& entry = entries_[node % capacity];
    return entry.node == node ? &entry : nullptr;
  }

 private:
  static constexpr std::uint64_t capacity = 1U << 15U;
  static constexpr tracking::NodeNumber longest_run = 64;

  std::vector<Entry> entries_;
};

}  // namespace memgauge::recorder
