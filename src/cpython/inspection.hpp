#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "cpython/scopes.hpp"
#include "monitor/live_tensors.hpp"

// Inspects the program's objects when the monitor asks, at points where that is safe. Needs the
// GIL.
namespace memgauge::cpython {

/// Call once, with the `torch` module.
void watch_objects(nanobind::handle torch);

/// An optimizer has just stepped, or with no handle, the program has marked a step. Never raises.
void inspect_after_step(nanobind::handle optimizer);

/// `exception` is the one that ends the program, or None.
void inspect_at_end(nanobind::handle exception);

/// A notebook's cell has ended, with `exception` or None. `ran_out` is as in event::CellEnd.
void end_cell(nanobind::handle exception, bool ran_out);

/// See `monitor::request_live_tensors` and `take_thorough_inventory`. Throws Error.
monitor::LiveTensors list_live_tensors(std::string_view device, OwnAllocations* own,
                                       const Scopes::Variables& first);

}  // namespace memgauge::cpython
