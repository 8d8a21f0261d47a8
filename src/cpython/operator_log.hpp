#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "cpython/operator_tensors.hpp"

namespace memgauge::cpython {

/// The part of the operator layer that needs no virtual GPU: it records which operator made each
/// block, with what shape, and when each is read. It holds no tensor.
class OperatorLog {
 public:
  explicit OperatorLog(nb::handle torch);

  using Run = std::function<nb::object()>;

  /// `__torch_dispatch__`. If the operator works on real memory, it is recorded as `run` runs it.
  nb::object dispatch(nb::handle overload, nb::handle types, const nb::tuple& args,
                      const nb::dict& kwargs, const Run& run);

 private:
  struct Known {
    /// It keeps the address from passing to another operator.
    nb::object overload;
    /// "log_softmax" for `aten::_log_softmax`. Empty for a view, which reads and makes nothing.
    std::string name;
  };

  nb::object record(nb::handle overload, const nb::tuple& args, const nb::dict& kwargs,
                    const Run& run);
  const Known& describe(nb::handle overload);
  void collect(nb::handle argument, std::vector<nb::handle>& tensors) const;
  [[nodiscard]] std::string type_of(nb::handle tensor) const;
  void note_results(const std::string& name, const std::vector<nb::handle>& inputs,
                    nb::handle result);

  TensorReader tensors_;
  nb::object overload_type_, count_modes_;
  std::unordered_map<const void*, Known> operators_;
};

}  // namespace memgauge::cpython
