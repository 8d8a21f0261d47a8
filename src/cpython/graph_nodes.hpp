#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <utility>

#include "model/tensor_type.hpp"

// What a node of an autograd graph says about the operator that made it.
namespace memgauge::cpython {

namespace nb = nanobind;

/// "log_softmax" for a `LogSoftmaxBackward0`. Empty for a leaf's node.
std::string operator_of(nb::handle node);

/// The node of the operator that allocated what `node`'s result is a view of.
nb::object skip_views(nb::handle node);

/// The `TensorType`s of an elementwise operator's two inputs, if both are far smaller than
/// `result`.
std::optional<std::pair<std::string, std::string>> broadcast_inputs(nb::handle node,
                                                                    const TensorType& result);

}  // namespace memgauge::cpython
