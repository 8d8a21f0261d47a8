#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "values/value.hpp"

namespace memgauge::values {

/// Elements in the sample that stands for a large tensor.
constexpr std::uint64_t sample_length = 4096;

/// Finds plausible elements for values that are not computed.
class Inventor {
 public:
  /// `try_to_compute` is offered the known values whose samples could not be found from samples.
  Inventor(Kernels& kernels, std::function<void(const ValuePtr&)> try_to_compute)
      : kernels_(&kernels), try_to_compute_(std::move(try_to_compute)) {}

  /// Bytes of `value` from `offset` on. The same place always gives the same bytes.
  void draw(Value& value, std::uint64_t offset, std::span<std::byte> bytes);

  /// Settles on what `value` holds, so that it no longer needs its call.
  void invent(Value& value);

  /// A tensor of `sample_length` elements such as this operand has.
  View sample_of(const Operand& operand) { return sample_of(operand, 0); }

 private:
  enum class Spread : std::uint8_t { normal, positive, low };

  View sample_of(const Operand& operand, int depth);
  Invention invention_for(Value& value, int depth);
  Invention from_call(Value& value, const Call& call, int depth);
  std::optional<Invention> from_samples(const Value& value, const Call& call, int depth);
  Invention from_nothing(const Value& value);
  Invention constant(double number, DType dtype);
  std::shared_ptr<Bytes> random_numbers(Spread spread, DType dtype);

  Kernels* kernels_;
  std::function<void(const ValuePtr&)> try_to_compute_;
  std::map<std::pair<Spread, void*>, std::shared_ptr<Bytes>> random_numbers_;
};

}  // namespace memgauge::values
