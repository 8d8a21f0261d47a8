#pragma once

#include "probes/cuda_allocator.hpp"
#include "probes/elf_object.hpp"

// A GPU's blocks and segments. The report call gives each block's true size and the allocator's
// totals. The tracer, called just before it under the same lock, gives all the rest.
namespace memgauge::probes {

bool attach_report_hooks(const ElfObject& allocator_library);

/// For an allocator that has just been initialised and holds nothing.
void attach_tracer(const CudaAllocator& allocator);

/// For an allocator that may hold blocks. Nothing is observed until the late attach is done.
void attach_tracer_in_use(const CudaAllocator& allocator);

/// Lets the tracer recognise a private pool's blocks.
void remember_pool(PoolId pool);

}  // namespace memgauge::probes
