#include "cpython/operator_kernels.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "cpython/value_trace.hpp"
#include "probes/cpu_probe.hpp"
#include "values/device_values.hpp"

namespace memgauge::cpython {
namespace {

nb::object memory_of(const void* bytes, std::size_t size) {
  return nb::steal(PyMemoryView_FromMemory(static_cast<char*>(const_cast<void*>(bytes)),
                                           static_cast<Py_ssize_t>(size), PyBUF_WRITE));
}

/// A `View` of `cpu_kernels.py`. It is valid while `view` is.
nb::object describe_view(const values::View& view) {
  if (!view.bytes) return nb::none();
  const values::Layout& layout = view.layout;
  const nb::object memory =
      layout.span() == 0 ? nb::none() : memory_of(&(*view.bytes)[layout.offset], layout.span());
  return nb::make_tuple(memory, nb::handle(static_cast<PyObject*>(layout.dtype.id)), layout.shape,
                        layout.strides, layout.is_conjugate, layout.is_negated);
}

nb::list describe_views(std::span<const values::View> views) {
  nb::list described;
  for (const values::View& view : views) described.append(describe_view(view));
  return described;
}

nb::handle arguments_of(const values::Call& call) {
  return static_cast<PyObject*>(call.arguments.get());
}

}  // namespace

CpuKernels::CpuKernels(nb::handle torch, nb::object module)
    : module_(std::move(module)),
      set_eval_frame_(torch.attr("_C").attr("_dynamo").attr("eval_frame").attr("set_eval_frame")) {}

std::shared_ptr<void> CpuKernels::keep_arguments(nb::handle overload, nb::handle args,
                                                 nb::handle kwargs) {
  return {nb::make_tuple(overload, args, kwargs).release().ptr(),
          [](void* tuple) { Py_DECREF(static_cast<PyObject*>(tuple)); }};
}

nb::object CpuKernels::call_unseen_with(nb::handle function, const nb::tuple& arguments) {
  const probes::OwnCpuTensors uncounted;
  const ValueTrace::Pause untraced;
  // Inside a compiled function, `torch.compile` would trace each frame that starts.
  const nb::object compiler = set_eval_frame_(nb::none());
  try {
    nb::object result = module_.attr("call_unseen")(function, arguments);
    set_eval_frame_(compiler);
    return result;
  } catch (const nb::python_error&) {
    set_eval_frame_(compiler);
    throw;
  }
}

std::optional<std::vector<bool>> CpuKernels::run(const values::Call& call,
                                                 std::span<const values::View> inputs,
                                                 std::span<const values::View> results,
                                                 bool on_samples) {
  std::vector<std::size_t> written;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i].is_written) written.push_back(i);
  }
  const bool must_be_finite =
      !call.keeps_non_finite && values::DeviceValues::origin_of(call) == values::Origin::invented;
  const nb::object seed = call.rule.is_random ? nb::cast(call.seed >> 1U) : nb::none();
  return nb::cast<std::optional<std::vector<bool>>>(
      invoke("run", arguments_of(call), describe_views(inputs), describe_views(results), written,
             seed, on_samples, must_be_finite));
}

std::shared_ptr<values::Bytes> CpuKernels::from_numbers(std::span<const double> numbers,
                                                        values::DType dtype) {
  const values::View view{std::make_shared<values::Bytes>(numbers.size() * dtype.size),
                          values::Layout::contiguous(dtype, {numbers.size()})};
  invoke("store_numbers", describe_view(view), memory_of(numbers.data(), numbers.size_bytes()));
  return view.bytes;
}

double CpuKernels::mean_of(const values::View& view) {
  return nb::cast<double>(invoke("mean_of", describe_view(view)));
}

nb::object CpuKernels::answer(const values::Call& call, std::span<const values::View> inputs) {
  return invoke("answer", arguments_of(call), describe_views(inputs));
}

std::uint64_t CpuKernels::length_of(const values::Call& call,
                                    std::span<const values::View> inputs) {
  return nb::cast<std::uint64_t>(
      invoke("length_of", arguments_of(call), describe_views(inputs), call.dimension.value_or(0)));
}

void CpuKernels::copy(nb::handle to_tensor, const values::View& from) {
  invoke("copy", to_tensor, describe_view(from));
}

}  // namespace memgauge::cpython
