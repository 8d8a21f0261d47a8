#include "cpython/graph_nodes.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <vector>

#include "cpython/torch_objects.hpp"

namespace memgauge::cpython {
namespace {

constexpr std::array<std::string_view, 19> view_operators{"alias",
                                                          "as_strided",
                                                          "backward_hook_function",
                                                          "expand",
                                                          "permute",
                                                          "reshape_alias",
                                                          "select",
                                                          "slice",
                                                          "split",
                                                          "split_with_sizes",
                                                          "squeeze",
                                                          "t",
                                                          "transpose",
                                                          "unbind",
                                                          "unfold",
                                                          "unsafe_split",
                                                          "unsafe_view",
                                                          "unsqueeze",
                                                          "view"};
constexpr std::array<std::string_view, 6> broadcasting_operators{"add", "sub",     "mul",
                                                                 "div", "maximum", "minimum"};
constexpr std::uint64_t least_broadcast = 8;

/// Only an input that requires gradients has one.
std::optional<Shape> shape_at(nb::handle edge) {
  const nb::object metadata =
      edge[0].is_none() ? nb::object() : attribute_of(edge[0], "_input_metadata");
  const nb::object lengths =
      metadata.is_valid() ? attribute_of(metadata[edge[1]], "shape") : nb::object();
  if (!lengths.is_valid()) return std::nullopt;
  Shape shape;
  for (const nb::handle length : lengths) {
    if (!nb::try_cast(length, shape.emplace_back())) return std::nullopt;
  }
  return shape;
}

}  // namespace

std::string operator_of(nb::handle node) {
  std::string_view type = Py_TYPE(node.ptr())->tp_name;
  const std::size_t end = type.rfind("Backward");
  if (end == std::string_view::npos) return "";
  type = type.substr(0, end);
  std::string name;
  for (const char letter : type.substr(type.rfind('.') + 1)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isupper(byte) != 0 && !name.empty()) name += '_';
    name += static_cast<char>(std::tolower(byte));
  }
  return name;
}

nb::object skip_views(nb::handle node) {
  nb::object at = nb::borrow(node);
  while (std::ranges::count(view_operators, operator_of(at)) > 0) {
    const std::vector<nb::object> next = TorchObjects::next_nodes(at);
    if (next.empty()) break;
    at = next.front();
  }
  return at;
}

std::optional<std::pair<std::string, std::string>> broadcast_inputs(nb::handle node,
                                                                    const TensorType& result) {
  if (std::ranges::count(broadcasting_operators, operator_of(node)) == 0) return std::nullopt;
  const nb::object edges = attribute_of(node, "next_functions");
  if (!edges.is_valid() || nb::len(edges) != 2) return std::nullopt;
  std::optional<Shape> left = shape_at(edges[0]);
  std::optional<Shape> right = shape_at(edges[1]);
  // Only a row makes a square of a column, and only a column makes one of a row.
  if (const std::uint64_t side = result.from_end(0);
      result.shape == Shape{side, side} && left.has_value() != right.has_value()) {
    const Shape column{side, 1};
    (left ? right : left) = (left ? left : right) == column ? Shape{side} : column;
  }
  if (!left || !right ||
      least_broadcast * std::max(elements_in(*left), elements_in(*right)) > result.elements())
    return std::nullopt;
  return std::pair(TensorType{result.dtype, *left}.text(), TensorType{result.dtype, *right}.text());
}

}  // namespace memgauge::cpython
