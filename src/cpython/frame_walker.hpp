#pragma once

#include <Python.h>

#include "tracking/stack_table.hpp"

namespace memgauge::cpython {

/// Reads the calling thread's Python frames without the GIL. Null on an interpreter whose frames
/// we cannot read. Call once, with the GIL.
const tracking::StackWalker* create_frame_walker();

/// Of a `str`. Unlike CPython's encoder, it needs no GIL and cannot fail.
std::string to_utf8(PyObject* text);

}  // namespace memgauge::cpython
