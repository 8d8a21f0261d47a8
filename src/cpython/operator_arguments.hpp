#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cpython/operator_tensors.hpp"
#include "values/operator_rules.hpp"

namespace memgauge::cpython {

/// One of PyTorch's `OpOverload`s.
struct Operator {
  struct Parameter {
    nb::object name;
    bool is_written = false;
    bool is_out = false;
    bool is_size = false;
    bool is_dimension = false;
  };

  /// `schema` is what `torch_queries.describe` returns.
  Operator(nb::handle overload, nb::handle schema);

  nb::object overload;
  /// Calling this adds no Python frame.
  nb::object function;
  values::OperatorRule rule;
  std::vector<Parameter> parameters;
  std::optional<std::int64_t> default_dimension;
  std::uint64_t seed = 0;
};

/// What one call of an operator is given. Making it needs a `NoOverrides`.
class OperatorArguments {
 public:
  struct Tensor {
    nb::handle object;
    const Operator::Parameter* parameter = nullptr;
    bool is_on_gpu = false;
  };

  OperatorArguments(const Operator& op, const TensorReader& reader, nb::tuple args,
                    nb::dict kwargs);

  [[nodiscard]] nb::object call(nb::handle function) const;

  /// For `Call::arguments`: everything but the tensors.
  [[nodiscard]] std::shared_ptr<void> without_tensors() const;

  const Operator* op;
  nb::tuple args;
  nb::dict kwargs;
  /// In the order of the arguments, with those in lists one by one.
  std::vector<Tensor> tensors;
  std::vector<std::int64_t> sizes;
  std::optional<std::int64_t> dimension;
  nb::handle generator = Py_None;
  bool has_gpu_tensor = false;
  bool has_device = false;
  bool has_cpu_device = false;
  bool has_non_finite_number = false;
  bool are_all_strided = true;

 private:
  void add(nb::handle argument, const Operator::Parameter& parameter);
  [[nodiscard]] nb::object without_tensors(nb::handle argument) const;

  const TensorReader* reader_;
};

}  // namespace memgauge::cpython
