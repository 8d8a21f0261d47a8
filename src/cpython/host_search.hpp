#pragma once

#include "cpython/object_walk.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// Adds to `found` the containers that hold the most in arrays, strings and other Python objects.
void find_host_holders(const Scopes& scopes, ObjectWalk::Limits limits,
                       monitor::InspectionResult& found);

}  // namespace memgauge::cpython
