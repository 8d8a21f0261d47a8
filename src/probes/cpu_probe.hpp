#pragma once

namespace memgauge::probes {

/// Ordinary CPU tensors.
bool attach_cpu_probe();

/// Shared and file-mapped tensors: workers' batches, `share_memory_`, `torch.load(mmap=True)`.
bool attach_shared_probe();

/// While one lives, the CPU tensors that its thread makes are memgauge's, and are not counted.
class OwnCpuTensors {
 public:
  OwnCpuTensors();
  OwnCpuTensors(const OwnCpuTensors&) = delete;
  OwnCpuTensors& operator=(const OwnCpuTensors&) = delete;
  ~OwnCpuTensors();
};

}  // namespace memgauge::probes
