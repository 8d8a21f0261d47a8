#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cpython/operator_arguments.hpp"
#include "cpython/operator_kernels.hpp"
#include "values/host_weights.hpp"

namespace memgauge::cpython {

/// Skips the CPU's arithmetic on a large model's weights, which are only on their way to the GPU.
/// The tensors are allocated as usual, and their pages stay untouched. It needs the GIL, and all
/// but `add_file` need a `NoOverrides`.
class WeightSkipper {
 public:
  /// `queries` is `dry_run/torch_queries.py`.
  WeightSkipper(nb::handle torch, const TensorReader& tensors, CpuKernels& kernels,
                nb::handle queries);

  /// A checkpoint that is mapped into `storage`, and the offset and size of each of its holes.
  void add_file(nb::handle storage,
                const std::vector<std::pair<std::uint64_t, std::uint64_t>>& holes);

  /// Runs an operator that does not use the GPU, or only makes its results.
  nb::object run(const OperatorArguments& given);

  /// PyTorch casts an upload on the CPU first. If that can be skipped, these are the call's
  /// arguments with the cast done; otherwise None.
  nb::object cast_before_upload(const OperatorArguments& given);

  [[nodiscard]] bool is_given_weights(const OperatorArguments& given);
  [[nodiscard]] bool is_absent(nb::handle tensor);
  [[nodiscard]] bool is_absent(values::Range range) const { return weights_.has_absent(range); }

 private:
  /// Empty unless it is a plain CPU tensor.
  values::Range range_of(nb::handle tensor);
  void watch(nb::handle storage, bool is_mapped);
  void forget(std::uint64_t storage);
  void mark_absent(nb::handle tensor, bool is_unwritten);
  bool skips(const OperatorArguments& given, bool reads_absent);
  nb::object make_results(const OperatorArguments& given);
  void note_results(const OperatorArguments& given, nb::handle result, bool is_skipped,
                    bool reads_absent);

  const TensorReader* tensors_;
  CpuKernels* kernels_;
  nb::object queries_, empty_strided_;
  values::HostWeights weights_;
  /// By each storage's address.
  std::unordered_map<std::uint64_t, nb::weakref> watched_;
  std::uint64_t reported_unfilled_ = 0;
};

}  // namespace memgauge::cpython
