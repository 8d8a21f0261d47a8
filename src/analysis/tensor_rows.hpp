#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/live_memory.hpp"

namespace memgauge::analysis {

enum class RowDetail : std::uint8_t {
  /// Only the largest, and then one blank row for all the rest.
  report,
  /// Every row, and the holders of weights too.
  all
};

/// Like tensors together, across layers. Largest first.
std::vector<TensorRow> tensor_rows(ProcessView& view, std::span<const LiveGroup> groups,
                                   Phase during, RowDetail detail = RowDetail::report);

/// "model.layers.*.mlp" for "model.layers.3.mlp", and "cache[*]" for "cache[3]".
std::string without_layer_numbers(std::string_view name);

/// "384 KiB: 12 x float32[8, 1024] from gelu in model.*.mlp".
std::string describe_tensors(const TensorRow& row);

}  // namespace memgauge::analysis
