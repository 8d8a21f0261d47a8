#pragma once

#include <optional>

#include "bindings/object_walk.hpp"
#include "monitor/inquiry.hpp"

namespace memgauge::bindings {

/// Whether this is a `DataLoader` that has workers.
bool is_parallel_loader(nb::handle object);

/// The longest container of Python objects in a loader's dataset, if one is long enough for forked
/// workers to copy much of it. Its items are not touched. `name` is the loader's.
std::optional<monitor::HolderSeen> find_dataset_container(nb::handle loader,
                                                          const std::string& name);

}  // namespace memgauge::bindings
