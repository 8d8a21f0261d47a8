#pragma once

#include <cstdint>

#include "probes/elf_object.hpp"

namespace memgauge::probes {

/// Times the allocator's calls of `cudaMalloc` and `cudaFree`.
void attach_driver_clock(const ElfObject& c10_cuda);

/// What this thread has spent in them since it last asked.
std::uint64_t take_driver_microseconds();

}  // namespace memgauge::probes
