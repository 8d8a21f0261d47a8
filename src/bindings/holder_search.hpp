#pragma once

#include <vector>

#include "bindings/object_walk.hpp"
#include "bindings/torch_objects.hpp"
#include "monitor/inquiry.hpp"

namespace memgauge::bindings {

/// The few variables or containers that hold most of the suspects, largest first.
std::vector<monitor::HolderSeen> find_tensor_holders(TorchObjects& torch, const Scopes& scopes,
                                                     const monitor::Suspects& suspects);

/// The same for arrays, strings and other Python objects.
std::vector<monitor::HolderSeen> find_host_holders(const Scopes& scopes);

}  // namespace memgauge::bindings
