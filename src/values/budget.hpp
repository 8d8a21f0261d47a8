#pragma once

#include <cstdint>
#include <span>

#include "values/value.hpp"

namespace memgauge::values {

/// MEMGAUGE_VALUE_BUDGET, or 1 GiB. Throws Error if that is no size.
std::uint64_t budget_from_environment();

/// Limits the host memory that values take. It must outlive them.
class Budget {
 public:
  /// `bytes` is for integers and booleans. Floats, which are mostly weights and activations and
  /// steer little, get a quarter as much again.
  explicit Budget(std::uint64_t bytes) : bytes_(bytes) {}

  /// For all values of this kind together.
  [[nodiscard]] std::uint64_t limit_for(DType dtype) const;

  /// Whether one tensor of this size may be kept or computed.
  [[nodiscard]] bool allows(DType dtype, std::uint64_t size) const;

  /// Gives `value` its bytes. To make room, the largest others are cut down to a sample.
  void keep(Value& value, std::shared_ptr<Bytes> bytes);

  /// A copy of host memory, or a sample of it.
  ValuePtr snapshot(std::span<const std::byte> memory, DType dtype);

  /// For bytes that were uploaded before their type was known.
  void set_type(Value& value, DType dtype);

 private:
  std::uint64_t bytes_;
  Pool integers_;
  Pool floats_;
};

}  // namespace memgauge::values
