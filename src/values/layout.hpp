#pragma once

#include <cstdint>
#include <vector>

namespace memgauge::values {

enum class Category : std::uint8_t { floating, integer, boolean };

struct DType {
  /// The framework's own object for this type. Null is plain bytes.
  void* id = nullptr;
  std::uint8_t size = 1;
  /// Complex numbers are `floating`.
  Category category = Category::integer;

  [[nodiscard]] bool is_floating() const { return category == Category::floating; }
  bool operator==(const DType&) const = default;
};

/// Where a tensor's elements lie in its block.
struct Layout {
  DType dtype{};
  /// In bytes. Strides are in elements.
  std::uint64_t offset = 0;
  std::vector<std::uint64_t> shape{};
  std::vector<std::uint64_t> strides{};
  bool is_conjugate = false;
  bool is_negated = false;

  static Layout contiguous(DType dtype, std::vector<std::uint64_t> shape);

  [[nodiscard]] std::uint64_t elements() const;
  [[nodiscard]] std::uint64_t bytes() const { return elements() * dtype.size; }
  /// Bytes from the first element to the end of the last.
  [[nodiscard]] std::uint64_t span() const;
  [[nodiscard]] std::uint64_t end() const { return offset + span(); }
  /// It has no gaps and no element twice.
  [[nodiscard]] bool is_dense() const;
  [[nodiscard]] bool covers(std::uint64_t block_size) const;
  /// Copying between the two is copying their bytes.
  [[nodiscard]] bool is_stored_like(const Layout& other) const;

  bool operator==(const Layout&) const = default;
};

}  // namespace memgauge::values
