#pragma once

namespace memgauge::probes {

/// Ordinary CPU tensors.
bool attach_cpu_probe();

/// Shared and file-mapped tensors: workers' batches, `share_memory_`, `torch.load(mmap=True)`.
bool attach_shared_probe();

}  // namespace memgauge::probes
