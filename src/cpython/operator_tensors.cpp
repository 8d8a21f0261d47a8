#include "cpython/operator_tensors.hpp"

#include <algorithm>

namespace memgauge::cpython {
namespace {

nb::object property_of(nb::handle descriptor, nb::handle tensor) {
  PyObject* const value =
      Py_TYPE(descriptor.ptr())->tp_descr_get(descriptor.ptr(), tensor.ptr(), nullptr);
  if (value == nullptr) throw nb::python_error();
  return nb::steal(value);
}

bool is_true(nb::handle answer) { return answer.ptr() == Py_True; }

std::vector<std::uint64_t> numbers_in(nb::handle tuple) {
  std::vector<std::uint64_t> numbers;
  numbers.reserve(nb::len(tuple));
  for (const nb::handle number : nb::borrow<nb::tuple>(tuple)) {
    numbers.push_back(nb::cast<std::uint64_t>(number));
  }
  return numbers;
}

}  // namespace

TensorReader::TensorReader(nb::handle torch)
    : tensor_type_(torch.attr("_C").attr("TensorBase")),
      plain_dispatch_(torch.attr("Tensor").attr("__torch_dispatch__")),
      disable_overrides_(torch.attr("_C").attr("DisableTorchFunction")),
      strided_(torch.attr("strided")),
      bool_(torch.attr("bool")),
      is_cuda_(tensor_type_.attr("is_cuda")),
      is_cpu_(tensor_type_.attr("is_cpu")),
      is_nested_(tensor_type_.attr("is_nested")),
      is_quantized_(tensor_type_.attr("is_quantized")),
      layout_(tensor_type_.attr("layout")),
      dtype_(tensor_type_.attr("dtype")),
      // `data_ptr` would make a copy of a copy-on-write tensor.
      data_ptr_(tensor_type_.attr(nb::hasattr(tensor_type_, "const_data_ptr") ? "const_data_ptr"
                                                                              : "data_ptr")),
      storage_offset_(tensor_type_.attr("storage_offset")),
      size_(tensor_type_.attr("size")),
      stride_(tensor_type_.attr("stride")),
      numel_(tensor_type_.attr("numel")),
      is_conj_(tensor_type_.attr("is_conj")),
      is_neg_(tensor_type_.attr("is_neg")),
      parameter_type_(torch.attr("nn").attr("Parameter")) {}

TensorReader::NoOverrides::NoOverrides(const TensorReader& tensors)
    : guard_(tensors.disable_overrides_()) {
  guard_.attr("__enter__")();
}

TensorReader::NoOverrides::~NoOverrides() {
  static PyObject* const name = PyUnicode_InternFromString("__exit__");
  Py_XDECREF(PyObject_CallMethodNoArgs(guard_.ptr(), name));
}

bool TensorReader::is_wrapper_type(nb::handle type) const {
  static PyObject* const name = PyUnicode_InternFromString("__torch_dispatch__");
  return _PyType_Lookup(reinterpret_cast<PyTypeObject*>(type.ptr()), name) != plain_dispatch_.ptr();
}

bool TensorReader::is_on_cpu(nb::handle tensor) const {
  const NoOverrides plain(*this);
  return !is_wrapper_type(tensor.type()) && is_true(property_of(is_cpu_, tensor));
}

bool TensorReader::is_on_gpu(nb::handle tensor) const {
  return is_true(property_of(is_cuda_, tensor));
}

bool TensorReader::is_strided(nb::handle tensor) const {
  return property_of(layout_, tensor).is(strided_) && !is_true(property_of(is_nested_, tensor)) &&
         !facts_of(tensor).is_quantised && !is_wrapper_type(tensor.type());
}

const TensorReader::TypeFacts& TensorReader::facts_of(nb::handle tensor) const {
  const nb::object dtype = property_of(dtype_, tensor);
  if (const auto found = types_.find(dtype.ptr()); found != types_.end()) return found->second;
  const bool is_complex = is_true(dtype.attr("is_complex"));
  auto category = dtype.is(bool_) ? values::Category::boolean : values::Category::integer;
  if (is_complex || is_true(dtype.attr("is_floating_point"))) category = values::Category::floating;
  const std::string name = nb::str(dtype).c_str();
  return types_[dtype.ptr()] = {
             {dtype.ptr(), nb::cast<std::uint8_t>(dtype.attr("itemsize")), category},
             is_complex,
             is_true(property_of(is_quantized_, tensor)),
             name.substr(name.find('.') + 1)};
}

values::DType TensorReader::type_of(nb::handle tensor) const { return facts_of(tensor).dtype; }

std::uint64_t TensorReader::elements_in(nb::handle tensor) const {
  return nb::cast<std::uint64_t>(numel_(tensor));
}

bool TensorReader::is_large_parameter(nb::handle tensor, std::uint64_t bytes) const {
  auto* const type = reinterpret_cast<PyTypeObject*>(parameter_type_.ptr());
  return PyObject_TypeCheck(tensor.ptr(), type) != 0 &&
         elements_in(tensor) * type_of(tensor).size >= bytes;
}

std::uint64_t TensorReader::storage_of(nb::handle tensor) const {
  // It raises for a tensor that has no storage, as a sparse one.
  const nb::object pointer = nb::steal(PyObject_CallOneArg(data_ptr_.ptr(), tensor.ptr()));
  if (!pointer.is_valid()) {
    PyErr_Clear();
    return 0;
  }
  const auto address = nb::cast<std::uint64_t>(pointer);
  if (address == 0 || is_true(property_of(is_nested_, tensor))) return 0;
  const auto offset = nb::cast<std::uint64_t>(storage_offset_(tensor));
  return offset == 0 ? address : address - std::min(address, offset * type_of(tensor).size);
}

TensorPlace TensorReader::place_of(nb::handle tensor) const {
  const TypeFacts& facts = facts_of(tensor);
  TensorPlace place{0, {facts.dtype, 0, numbers_in(size_(tensor)), numbers_in(stride_(tensor))}};
  if (place.layout.elements() == 0) return place;
  place.layout.offset = nb::cast<std::uint64_t>(storage_offset_(tensor)) * facts.dtype.size;
  place.layout.is_conjugate = facts.is_complex && is_true(is_conj_(tensor));
  place.layout.is_negated = facts.dtype.is_floating() && is_true(is_neg_(tensor));
  // Null when FSDP has taken a parameter's memory away.
  const auto address = nb::cast<std::uint64_t>(data_ptr_(tensor));
  place.storage = address > place.layout.offset ? address - place.layout.offset : 0;
  return place;
}

}  // namespace memgauge::cpython
