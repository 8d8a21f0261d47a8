#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/observation.hpp"

namespace memgauge::probes {

/// How much of a GPU allocator the probes see.
enum class Coverage : std::uint8_t {
  none,
  /// Blocks and totals, but no segments, streams or requested sizes.
  basic,
  full
};

struct Attachment {
  bool cpu_tensors = false;
  bool shared_tensors = false;
  bool backward = false;
  /// "cuda" (which ROCm is too) or "xpu", if PyTorch was built for an allocator that we know.
  std::string gpu_type;
  Coverage gpu = Coverage::none;
  /// Why `gpu` is not full.
  std::string gpu_reason;
  /// CUDA was already in use: the caller must take a snapshot between `expect_snapshot` and
  /// `adopt`.
  bool is_late = false;
};

bool torch_is_loaded();

/// Hooks the PyTorch that is loaded in this process, no further than `limit`. Call once.
Attachment attach_to_torch(Coverage limit);

}  // namespace memgauge::probes
