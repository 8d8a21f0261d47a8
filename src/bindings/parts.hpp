#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

namespace memgauge::bindings {

/// Stages, readings, metadata, counters and recordings.
void bind_monitor(nanobind::module_& module);

/// Attaching to PyTorch, its optimizer hooks, and inspections of its objects.
void bind_torch(nanobind::module_& module);

/// A notebook's cells, and what is alive now.
void bind_notebook(nanobind::module_& module);

/// Wrapping a framework's method without adding a frame to the program's tracebacks.
void bind_wrapper(nanobind::module_& module);

/// What the sensors find on this machine, for `doctor`.
void bind_sensors(nanobind::module_& module);

/// What the command line needs: reports, sizes and folders.
void bind_commands(nanobind::module_& module);

/// Reading runs: reports, timelines, diffs, exports and the live view.
void bind_views(nanobind::module_& module);

/// The virtual GPU, `fit` and `replay`.
void bind_simulation(nanobind::module_& module);

/// The planner of `shrink`.
void bind_shrink(nanobind::module_& module);

/// What only Linux has, such as the supervisor, or what the portable build has in its place.
void bind_platform(nanobind::module_& module);

}  // namespace memgauge::bindings
