#pragma once

#include <optional>

#include "cpython/object_walk.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// For the `DataLoader` that is starting its workers: the longest container of Python objects in
/// its dataset, if one is long enough for them to copy much of it. Its items are not touched.
std::optional<monitor::HolderSeen> find_dataset_container(const Scopes& scopes);

}  // namespace memgauge::cpython
