#include "model/tensor_type.hpp"

#include <functional>
#include <numeric>

#include "model/text.hpp"

namespace memgauge {

std::uint64_t elements_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies{});
}

std::string format_shape(const Shape& shape) {
  std::string text;
  for (const std::uint64_t length : shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(length);
  }
  return "[" + text + "]";
}

std::optional<TensorType> TensorType::parse(std::string_view text) {
  const std::size_t open = text.find('[');
  if (open == std::string_view::npos || !text.ends_with(']')) return std::nullopt;
  TensorType type{std::string(text.substr(0, open)), {}};
  const std::string_view lengths = text.substr(open + 1, text.size() - open - 2);
  if (lengths.empty()) return type;
  for (const std::string_view part : split(lengths, ',')) {
    const auto length = parse_number<std::uint64_t>(trimmed(part));
    if (!length) return std::nullopt;
    type.shape.push_back(*length);
  }
  return type;
}

}  // namespace memgauge
