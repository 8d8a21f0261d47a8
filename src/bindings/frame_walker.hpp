#pragma once

#include "monitor/stack_table.hpp"

namespace memgauge::bindings {

/// Reads the calling thread's Python frames without the GIL. Null on an interpreter whose frames
/// we cannot read. Call once, with the GIL.
const monitor::StackWalker* create_frame_walker();

}  // namespace memgauge::bindings
