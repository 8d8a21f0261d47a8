#pragma once

#include <vector>

#include "cpython/scopes.hpp"
#include "cpython/torch_objects.hpp"
#include "monitor/inspection_scheduler.hpp"

namespace memgauge::cpython {

/// `classified` is what this inspection has found of the models and optimizers.
monitor::InventorySeen take_inventory(TorchObjects& torch, const Scopes& scopes,
                                      const monitor::InventoryRequest& request,
                                      const monitor::InspectionResult& classified);

/// The operator layer saw an operator with these inputs raise. They go into the next inventory.
void note_failed_operator(std::vector<monitor::OperandSeen> inputs);

}  // namespace memgauge::cpython
