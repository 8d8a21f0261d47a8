#pragma once

#include <cstdint>
#include <vector>

#include "probes/observation.hpp"

// Joins a GPU allocator that is already in use, while other threads may go on using it.
//
// PyTorch tells its tracers of a snapshot under the allocator's lock, which marks the snapshot's
// exact place among the other calls. Calls before the mark are in the snapshot and are dropped;
// calls after it wait until the snapshot's blocks have been passed on.
namespace memgauge::probes {

/// Drops every GPU observation from now on, until `adopt`.
void close_gpu_gate();

/// The calling thread is about to take the snapshot.
void expect_snapshot();

/// The tracer saw a snapshot of `device` being taken.
void mark_snapshot(TorchDevice device);

/// Passes on the snapshot's contents, then what has happened since, and opens the gate.
void adopt(const std::vector<Observation>& existing);

/// Like `notify`, but through the gate.
void notify_gpu(TorchDevice device, const Observation& observation);

}  // namespace memgauge::probes
