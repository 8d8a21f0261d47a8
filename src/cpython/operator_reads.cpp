// The operator layer's answers when a program reads from the GPU.
#include <algorithm>

#include "cpython/operator_layer.hpp"

namespace memgauge::cpython {

using values::Effort;
using values::Origin;

std::uint64_t OperatorLayer::find_length(values::Call call, const OperatorArguments& given) {
  call.arguments = given.without_tensors();
  values_.prepare(call);
  const std::uint64_t elements = call.inputs.front().layout.elements();
  if (elements == 0) return 0;
  const auto inputs = values_.evaluator().inputs_of(call, Effort::thorough());
  std::uint64_t length = kernels_.length_of(call, inputs);
  if (call.is_too_large) length = elements * length / inputs.front().layout.elements();
  if (const auto read = mark_here(values::DeviceValues::origin_of_answer(call)).read) {
    steering_.note(read, length == 0 ? monitor::Steered::empty_size : monitor::Steered::size);
  }
  return length;
}

nb::object OperatorLayer::answer(values::Call call, const OperatorArguments& given) {
  call.arguments = given.without_tensors();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (!given.tensors[i].is_on_gpu) call.inputs[i] = snapshot(given.tensors[i].object, false);
  }
  values_.prepare(call);
  const Effort effort = Effort::for_reading(call.inputs.front().layout);
  nb::object result = kernels_.answer(call, values_.evaluator().inputs_of(call, effort));
  const Origin origin = values::DeviceValues::origin_of_answer(call);
  if (origin == Origin::known) return result;
  if (PyBool_Check(result.ptr())) {
    // A check passes on a real GPU, or the program would not be worth running.
    if (const auto passing = trace_.pass_check(mark_here(origin))) return nb::bool_(*passing);
  }
  trace_.follow(
      {.mark = mark_here(origin), .has_read_integer = PyLong_CheckExact(result.ptr()) != 0},
      !PyLong_Check(result.ptr()));
  return result;
}

void OperatorLayer::download(const values::Operand& source, nb::handle cpu_tensor) {
  const TensorPlace place = tensors_.place_of(cpu_tensor);
  if (place.storage == 0) return;
  const Effort effort = Effort::for_reading(source.layout);
  const bool is_admitted = values_.admits_download(source);
  if (is_admitted && place.layout.is_stored_like(source.layout)) {
    auto* const first = reinterpret_cast<std::byte*>(place.storage + place.layout.offset);
    values_.evaluator().read(source.value, source.layout.offset, {first, place.layout.bytes()},
                             effort);
  } else if (is_admitted) {
    kernels_.copy(cpu_tensor, values_.evaluator().view_of(source, effort));
  }
  const Origin origin =
      std::max(source.origin(), is_admitted ? Origin::known : Origin::over_budget);
  if (origin == Origin::known) return;
  Source read{.mark = mark_here(origin), .is_array = true};
  read.integers.assign(place.layout.shape.begin(), place.layout.shape.end());
  // It may be a buffer that the program had before, such as a pinned one, or a view of one.
  trace_.mark_array(cpu_tensor, read.mark);
  trace_.mark_array(cpu_tensor.attr("_base"), read.mark);
  trace_.follow(std::move(read), source.value->dtype.is_floating());
}

Mark OperatorLayer::mark_here(Origin origin) {
  return {origin == Origin::known ? nullptr : steering_.read_here(origin == Origin::over_budget)};
}

}  // namespace memgauge::cpython
