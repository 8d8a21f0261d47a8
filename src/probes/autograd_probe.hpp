#pragma once

#include <cstdint>

namespace memgauge::probes {

/// What autograd is doing on one thread.
struct AutogradState {
  /// Running a backward pass, perhaps for another thread.
  bool in_backward = false;
  bool gradients_enabled = true;
  /// Rises with each node that this thread adds to a graph.
  std::uint64_t nodes_created = 0;
};

/// The calling thread's state; the defaults until the probe is attached.
AutogradState autograd_state();

/// The sequence number of the node that this thread is differentiating, or UINT64_MAX.
std::uint64_t current_node_number();

/// Reports the start and the end of every backward pass.
bool attach_autograd_probe();

}  // namespace memgauge::probes
