#pragma once

#include <optional>
#include <string>

#include "cpython/torch_objects.hpp"
#include "monitor/inspection_scheduler.hpp"

// Settings of modules and loaders that cost memory. Nothing here runs the program's code.
namespace memgauge::cpython {

/// By the flag of transformers, diffusers, timm or the like.
bool asks_for_checkpointing(nb::handle module);

/// If the module, or one of its parameters, has the same hook several times.
std::optional<monitor::HolderSeen> find_repeated_hook(const TorchObjects& torch, nb::handle module,
                                                      const std::string& name);

/// If the object is a DataLoader that has workers.
std::optional<monitor::HolderSeen> describe_loader(nb::handle object);

}  // namespace memgauge::cpython
