#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace memgauge {

using Shape = std::vector<std::uint64_t>;

/// Wraps round on overflow.
std::uint64_t elements_in(const Shape& shape);

/// "[8, 1024]".
std::string format_shape(const Shape& shape);

/// A tensor's dtype and shape. A recording stores it as its text.
struct TensorType {
  /// Without "torch.".
  std::string dtype;
  Shape shape;

  /// "float32[8, 1024]".
  [[nodiscard]] std::string text() const { return dtype + format_shape(shape); }
  static std::optional<TensorType> parse(std::string_view text);

  [[nodiscard]] std::uint64_t elements() const { return elements_in(shape); }
  /// Counted from the last, which is 0. A dimension that is not there has the length 1.
  [[nodiscard]] std::uint64_t from_end(std::size_t place) const {
    return place < shape.size() ? shape[shape.size() - 1 - place] : 1;
  }

  auto operator<=>(const TensorType&) const = default;
};

}  // namespace memgauge
