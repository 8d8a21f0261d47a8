#pragma once

#include "probes/elf_object.hpp"

namespace memgauge::probes {

/// `backend:cudaMallocAsync`, which makes no report call and leaves caching to the driver.
bool attach_cuda_async_probe(const ElfObject& c10_cuda);

}  // namespace memgauge::probes
