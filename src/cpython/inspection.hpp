#pragma once

#include <nanobind/nanobind.h>

// Inspects the program's objects when the monitor asks, at points where that is safe. Needs the
// GIL.
namespace memgauge::cpython {

/// Call once, with the `torch` module.
void watch_objects(nanobind::handle torch);

/// An optimizer has just stepped, or with no handle, the program has marked a step. Never raises.
void inspect_after_step(nanobind::handle optimizer);

/// `exception` is the one that ends the program, or None.
void inspect_at_end(nanobind::handle exception);

}  // namespace memgauge::cpython
