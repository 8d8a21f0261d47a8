#pragma once

#include <vector>

#include "cpython/scopes.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// `classified` is what this inspection has found of the models and optimizers.
monitor::InventorySeen take_inventory(TorchObjects& torch, const Scopes& scopes,
                                      monitor::InventoryRequest request,
                                      const monitor::InspectionResult& classified);

/// For `request.is_thorough`. A block is named after the earliest of `first` that leads to it, if
/// any.
monitor::InventorySeen take_thorough_inventory(TorchObjects& torch, const Scopes& scopes,
                                               const Scopes::Variables& first,
                                               monitor::InventoryRequest& request);

/// The operator layer saw an operator with these inputs raise. They go into the next inventory.
void note_failed_operator(std::vector<monitor::OperandSeen> inputs);

}  // namespace memgauge::cpython
