#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "cpython/operator_arguments.hpp"
#include "cpython/operator_kernels.hpp"
#include "cpython/operator_log.hpp"
#include "cpython/operator_weights.hpp"
#include "cpython/value_trace.hpp"
#include "monitor/steering.hpp"
#include "probes/virtual_gpu_probe.hpp"
#include "values/device_values.hpp"

namespace memgauge::cpython {

/// The work of the dispatch mode in `dispatch_mode.py`: it runs each operator on the virtual
/// GPU as usual, records its values, and answers the program's reads. Being native, it adds no
/// frame to stacks or tracebacks. A process has one, which is never destroyed.
class OperatorLayer {
 public:
  /// It gets `cpu_kernels`, `torch_queries` and `bytecode.decode`, from `dry_run`.
  /// Throws Error without the virtual GPU.
  static OperatorLayer& start(nb::handle torch, nb::object kernels, nb::object queries,
                              nb::object decode);

  /// `__torch_dispatch__`.
  nb::object dispatch(nb::handle mode, nb::handle overload, nb::handle types, const nb::tuple& args,
                      const nb::dict& kwargs);

  /// Whether a GPU tensor would read as it does on a real GPU.
  bool is_known(nb::handle tensor);

  /// See `WeightSkipper::add_file`.
  void add_weights_file(nb::handle storage,
                        const std::vector<std::pair<std::uint64_t, std::uint64_t>>& holes) {
    weights_.add_file(storage, holes);
  }

  /// Call before an optimizer's step.
  void check_gradients(nb::handle optimizer);

 private:
  OperatorLayer(nb::handle torch, nb::object kernels, nb::object queries, nb::object decode);

  const Operator& describe(nb::handle overload);
  nb::object handle(nb::handle mode, nb::handle overload, const nb::tuple& args,
                    const nb::dict& kwargs);
  nb::object run(nb::handle mode, const OperatorArguments& given,
                 const std::optional<Source>& source);
  nb::object run_inside(nb::handle mode, const OperatorArguments& given);
  [[nodiscard]] bool calls_readers(const OperatorArguments& given) const;

  values::Call begin_call(const OperatorArguments& given);
  void finish_call(values::Call call, const OperatorArguments& given, nb::handle result);
  values::Operand snapshot(nb::handle tensor, bool is_unread);
  std::uint64_t find_length(values::Call call, const OperatorArguments& given);
  nb::object answer(values::Call call, const OperatorArguments& given);
  void download(const values::Operand& source, nb::handle cpu_tensor);
  /// Without a read if the value is known.
  Mark mark_here(values::Origin origin);
  void note_size(const Source& source, nb::handle result);

  static void on_access(const probes::MemoryAccess& access);
  void on_copy(const probes::MemoryAccess& access);

  /// The CPU's kernels let go of the GIL, so it does not guard the values.
  std::unique_lock<std::recursive_mutex> lock_values();

  static inline OperatorLayer* only_layer = nullptr;

  TensorReader tensors_;
  OperatorLog log_;
  CpuKernels kernels_;
  WeightSkipper weights_;
  values::DeviceValues values_;
  monitor::Steering steering_;
  ValueTrace trace_;
  std::unordered_map<const void*, Operator> operators_;
  std::recursive_mutex mutex_;
  /// Unless the user has asked for the real weights.
  bool skips_weights_;
  std::uint64_t absent_uploads_ = 0;
  nb::object queries_, push_mode_, pop_mode_, is_grad_enabled_;
};

}  // namespace memgauge::cpython
