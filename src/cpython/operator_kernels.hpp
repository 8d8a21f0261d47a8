#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "values/value.hpp"

namespace memgauge::cpython {

namespace nb = nanobind;

/// Calls the functions of `dry_run/cpu_kernels.py`, out of the program's sight.
class CpuKernels : public values::Kernels {
 public:
  CpuKernels(nb::handle torch, nb::object module);

  /// For `Call::arguments`. In `args` and `kwargs`, an ellipsis stands for each tensor.
  static std::shared_ptr<void> keep_arguments(nb::handle overload, nb::handle args,
                                              nb::handle kwargs);

  std::optional<std::vector<bool>> run(const values::Call& call,
                                       std::span<const values::View> inputs,
                                       std::span<const values::View> results,
                                       bool on_samples) override;
  std::shared_ptr<values::Bytes> from_numbers(std::span<const double> numbers,
                                              values::DType dtype) override;
  double mean_of(const values::View& view) override;

  /// The Python number that the call returns.
  nb::object answer(const values::Call& call, std::span<const values::View> inputs);
  /// The length of what `nonzero` or `unique` returns.
  std::uint64_t length_of(const values::Call& call, std::span<const values::View> inputs);
  void copy(nb::handle to_tensor, const values::View& from);
  nb::object without_gaps(nb::handle tensor) { return invoke("without_gaps", tensor); }

  /// Calls Python of ours so that no mode, tracer or compiler sees it, and no probe counts it.
  template <class... Arguments>
  nb::object call_unseen(nb::handle function, const Arguments&... arguments) {
    return call_unseen_with(function, nb::make_tuple(arguments...));
  }

 private:
  template <class... Arguments>
  nb::object invoke(const char* name, const Arguments&... arguments) {
    return call_unseen(module_.attr(name), arguments...);
  }
  nb::object call_unseen_with(nb::handle function, const nb::tuple& arguments);

  nb::object module_;
  nb::object set_eval_frame_;
};

}  // namespace memgauge::cpython
