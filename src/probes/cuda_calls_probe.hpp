#pragma once

#include "probes/cuda_allocator.hpp"
#include "probes/elf_object.hpp"

namespace memgauge::probes {

/// The calls that steer the CUDA allocator, which a replay must repeat: `empty_cache`,
/// `record_stream`, private pools, the memory fraction and the settings.
///
/// `on_start` runs when the allocator has been initialised and before its first block. Returns
/// whether that moment can be seen.
bool attach_cuda_calls_probe(const CudaAllocator& allocator, const ElfObject& c10_cuda,
                             void (*on_start)(const CudaAllocator&));

}  // namespace memgauge::probes
