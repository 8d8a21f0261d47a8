#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "values/budget.hpp"
#include "values/inventor.hpp"
#include "values/value.hpp"

namespace memgauge::values {

/// How many elements the CPU may work through for one read.
struct Effort {
  std::uint64_t known = 0;
  std::uint64_t invented = 0;

  /// For sizes, indexes and truth values, which steer programs.
  static Effort thorough();
  /// Invented floats are mostly logged, so they need only be in range.
  static Effort for_reading(const Layout& layout);
  /// For what nobody has asked for yet.
  static Effort slight();
};

/// Computes values where the effort allows, and has the others invented.
class Evaluator {
 public:
  Evaluator(Kernels& kernels, Budget& budget)
      : kernels_(&kernels),
        budget_(&budget),
        inventor_(kernels, [this](const ValuePtr& value) { compute_if_cheap(value); }) {}
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  /// Afterwards `value` has no call, and its origin is final.
  void settle(const ValuePtr& value, Effort effort) { settle(value, effort, false); }

  void read(const ValuePtr& value, std::uint64_t offset, std::span<std::byte> bytes, Effort effort);

  View view_of(const Operand& operand, Effort effort);

  /// The inputs of a call whose result is needed now. If it is too large, they are samples.
  std::vector<View> inputs_of(const Call& call, Effort effort);

 private:
  void settle(const ValuePtr& value, Effort& effort, bool is_paid_for);
  void compute_if_cheap(const ValuePtr& value);
  void compute(const Call& call, Effort& effort, bool is_paid_for);
  bool run(const Call& call, std::vector<View>& inputs, std::vector<View>& outputs);
  void read_settled(Value& value, std::uint64_t offset, std::span<std::byte> bytes);
  View view_of_settled(const Operand& operand);
  std::shared_ptr<Bytes> writable_copy(const ValuePtr& value, std::uint64_t size);

  Kernels* kernels_;
  Budget* budget_;
  Inventor inventor_;
};

}  // namespace memgauge::values
