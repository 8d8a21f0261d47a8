#pragma once

#include "cpython/object_walk.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// Adds to `found` the few variables or containers that hold most of the suspects, and those that
/// hold the most in arrays, strings and other Python objects, as far as `request` asks for them.
/// The two searches share one limit of time.
void find_holders(TorchObjects& torch, const Scopes& scopes,
                  const monitor::InspectionRequest& request, monitor::InspectionResult& found);

}  // namespace memgauge::cpython
