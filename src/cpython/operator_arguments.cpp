#include "cpython/operator_arguments.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cmath>

#include "cpython/operator_kernels.hpp"

namespace memgauge::cpython {

Operator::Operator(nb::handle overload, nb::handle schema)
    : overload(nb::borrow(overload)), function(overload.attr("_op")) {
  const auto text = [](nb::handle item) { return nb::cast<std::string_view>(item); };
  const auto says = [traits = nb::borrow<nb::set>(schema[2])](const char* trait) {
    return traits.contains(trait);
  };
  const values::OperatorFacts facts{.name = text(schema[0]),
                                    .overload = text(schema[1]),
                                    .is_view = says("view") || says("inplace_view"),
                                    .is_pointwise = says("pointwise"),
                                    .is_random = says("nondeterministic_seeded"),
                                    .has_dynamic_shape = says("dynamic_output_shape"),
                                    .returns_data = says("data_dependent_output"),
                                    .is_composite = says("composite"),
                                    .has_cpu_kernel = says("cpu_kernel")};
  rule = values::rule_for(facts);
  seed = std::hash<std::string_view>()(facts.name);
  for (const nb::handle row : schema[3]) {
    const std::string_view name = text(row[0]);
    parameters.push_back({row[0], values::is_written_argument(facts, name, nb::cast<bool>(row[2])),
                          nb::cast<bool>(row[3]),
                          values::is_size_argument(facts, name, text(row[1])), name == "dim"});
    if (const nb::object fallback = row[4]; name == "dim" && PyLong_CheckExact(fallback.ptr())) {
      default_dimension = nb::cast<std::int64_t>(fallback);
    }
  }
  if (facts.name == "aten::multinomial") default_dimension = -1;
}

OperatorArguments::OperatorArguments(const Operator& op, const TensorReader& reader, nb::tuple args,
                                     nb::dict kwargs)
    : op(&op),
      args(std::move(args)),
      kwargs(std::move(kwargs)),
      dimension(op.default_dimension),
      reader_(&reader) {
  for (std::size_t i = 0; i < std::min(this->args.size(), op.parameters.size()); ++i) {
    add(this->args[i], op.parameters[i]);
  }
  for (const auto [name, argument] : this->kwargs) {
    const auto parameter = std::ranges::find_if(
        op.parameters,
        [name = name](const Operator::Parameter& each) { return each.name.equal(name); });
    if (parameter != op.parameters.end()) add(argument, *parameter);
  }
}

void OperatorArguments::add(nb::handle argument, const Operator::Parameter& parameter) {
  PyObject* const object = argument.ptr();
  if (reader_->is_tensor(argument)) {
    tensors.push_back({argument, &parameter, reader_->is_on_gpu(argument)});
    has_gpu_tensor |= tensors.back().is_on_gpu;
    are_all_strided &= reader_->is_strided(argument);
  } else if (PyList_Check(object) || PyTuple_Check(object)) {
    for (const nb::handle item : argument) add(item, parameter);
  } else if (PyLong_CheckExact(object)) {
    if (parameter.is_size) sizes.push_back(nb::cast<std::int64_t>(argument));
    if (parameter.is_dimension) dimension = nb::cast<std::int64_t>(argument);
  } else if (PyFloat_CheckExact(object)) {
    has_non_finite_number |= !std::isfinite(PyFloat_AS_DOUBLE(object));
  } else {
    const std::string_view type = Py_TYPE(object)->tp_name;
    if (type == "torch.device") {
      has_device = true;
      has_cpu_device = argument.attr("type").equal(nb::str("cpu"));
    }
    if (type == "torch._C.Generator") generator = argument;
  }
}

nb::object OperatorArguments::call(nb::handle function) const {
  PyObject* const result = PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object OperatorArguments::without_tensors(nb::handle argument) const {
  if (reader_->is_tensor(argument)) return nb::ellipsis();
  if (!PyList_Check(argument.ptr()) && !PyTuple_Check(argument.ptr())) return nb::borrow(argument);
  nb::list items;
  for (const nb::handle item : argument) items.append(without_tensors(item));
  return nb::tuple(items);
}

std::shared_ptr<void> OperatorArguments::without_tensors() const {
  nb::list named;
  for (const auto [name, argument] : kwargs) {
    named.append(nb::make_tuple(name, without_tensors(argument)));
  }
  return CpuKernels::keep_arguments(op->overload, without_tensors(args), nb::tuple(named));
}

}  // namespace memgauge::cpython
