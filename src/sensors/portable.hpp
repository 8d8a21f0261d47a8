#pragma once

#include "sensors/process_memory.hpp"

namespace memgauge::sensors {

/// The portable build reads no kernel's files. It reports what it was last told here.
void offer_memory(ResidentMemory process, MachineMemory machine);

}  // namespace memgauge::sensors
