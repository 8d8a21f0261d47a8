#include "cpython/torch_objects.hpp"

#include <algorithm>
#include <string>

namespace memgauge::cpython {
namespace {

nb::object or_null(PyObject* result) {
  if (result == nullptr) PyErr_Clear();
  nb::object owned = nb::steal(result);
  return owned.is_valid() && owned.is_none() ? nb::object() : owned;
}

std::uint64_t call_for_number(nb::handle method, nb::handle tensor) {
  const nb::object result = or_null(PyObject_CallOneArg(method.ptr(), tensor.ptr()));
  std::uint64_t number = 0;
  return result.is_valid() && nb::try_cast(result, number) ? number : 0;
}

/// Empty for a tensor that has no such list, as a nested one.
Shape call_for_numbers(nb::handle method, nb::handle tensor) {
  const nb::object result = or_null(PyObject_CallOneArg(method.ptr(), tensor.ptr()));
  Shape numbers;
  if (!result.is_valid()) return numbers;
  for (const nb::handle number : result) {
    if (!nb::try_cast(number, numbers.emplace_back())) return {};
  }
  return numbers;
}

nb::object read(nb::handle descriptor, nb::handle tensor) {
  return or_null(Py_TYPE(descriptor.ptr())->tp_descr_get(descriptor.ptr(), tensor.ptr(), nullptr));
}

/// For a PyTorch that has no `SavedTensor.data`. The object wraps a pointer to a `SavedVariable`,
/// which starts with its tensor: null once it is freed, and when hooks have packed it.
bool holds_plain_tensor(nb::handle saved) {
  struct Instance {
    PyObject head;
    void* const* variable;
  };
  const auto* const instance = reinterpret_cast<const Instance*>(saved.ptr());
  // A null tensor points to a singleton with no owners. The count follows the vtable's address.
  return instance->variable != nullptr && *instance->variable != nullptr &&
         static_cast<const std::uint32_t*>(*instance->variable)[2] > 0;
}

}  // namespace

nb::object attribute_of(nb::handle object, const char* name) {
  return or_null(PyObject_GetAttrString(object.ptr(), name));
}

nb::object own_attribute(nb::handle object, const char* name) {
  const nb::object names = or_null(PyObject_GenericGetDict(object.ptr(), nullptr));
  return names.is_valid() ? nb::borrow(PyDict_GetItemString(names.ptr(), name)) : nb::object();
}

bool is_array(nb::handle object) {
  return std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray";
}

nb::object base_of(nb::handle array) {
  nb::object owner = nb::borrow(array);
  while (is_array(owner)) {
    nb::object base = attribute_of(owner, "base");
    if (!base.is_valid()) break;
    owner = std::move(base);
  }
  return owner;
}

nb::dict dictionary_in(nb::handle object, const char* name) {
  const nb::object found = own_attribute(object, name);
  return found.is_valid() && PyDict_Check(found.ptr()) ? nb::borrow<nb::dict>(found) : nb::dict();
}

TorchObjects::TorchObjects(nb::handle torch)
    : tensor_type_(torch.attr("_C").attr("TensorBase")),
      module_type_(torch.attr("nn").attr("Module")),
      optimizer_type_(torch.attr("optim").attr("Optimizer")),
      disable_overrides_(torch.attr("_C").attr("DisableTorchFunction")),
      plain_dispatch_(torch.attr("Tensor").attr("__torch_dispatch__")),
      // `data_ptr` would make a copy of a copy-on-write tensor.
      data_ptr_(tensor_type_.attr(nb::hasattr(tensor_type_, "const_data_ptr") ? "const_data_ptr"
                                                                              : "data_ptr")),
      storage_offset_(tensor_type_.attr("storage_offset")),
      element_size_(tensor_type_.attr("element_size")),
      numel_(tensor_type_.attr("numel")),
      is_leaf_(tensor_type_.attr("is_leaf")),
      grad_(tensor_type_.attr("grad")),
      grad_fn_(tensor_type_.attr("grad_fn")),
      size_(tensor_type_.attr("size")),
      stride_(tensor_type_.attr("stride")),
      dtype_(tensor_type_.attr("dtype")),
      requires_grad_(tensor_type_.attr("requires_grad")),
      backward_hooks_(tensor_type_.attr("_backward_hooks")),
      use_count_(nb::getattr(tensor_type_, "_use_count", nb::none())),
      device_(tensor_type_.attr("device")),
      storage_(tensor_type_.attr("untyped_storage")),
      base_(tensor_type_.attr("_base")) {}

TorchObjects::NoSideEffects::NoSideEffects(const TorchObjects& torch)
    : collector_was_on_(PyGC_Disable() != 0),
      guard_(or_null(PyObject_CallNoArgs(torch.disable_overrides_.ptr()))) {
  if (guard_.is_valid()) or_null(PyObject_CallMethod(guard_.ptr(), "__enter__", nullptr));
}

TorchObjects::NoSideEffects::~NoSideEffects() {
  if (guard_.is_valid()) {
    or_null(PyObject_CallMethod(guard_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
  }
  if (collector_was_on_) PyGC_Enable();
}

bool TorchObjects::is_wrapper(nb::handle tensor) const {
  static PyObject* const name = PyUnicode_InternFromString("__torch_dispatch__");
  return _PyType_Lookup(Py_TYPE(tensor.ptr()), name) != plain_dispatch_.ptr();
}

std::uint64_t TorchObjects::storage_address(nb::handle tensor) const {
  const std::uint64_t data = is_wrapper(tensor) ? 0 : call_for_number(data_ptr_, tensor);
  const std::uint64_t offset = data == 0 ? 0 : call_for_number(storage_offset_, tensor);
  return offset == 0 ? data : data - (offset * call_for_number(element_size_, tensor));
}

std::uint64_t TorchObjects::bytes_in_view(nb::handle tensor) const {
  return call_for_number(numel_, tensor) * call_for_number(element_size_, tensor);
}

std::uint64_t TorchObjects::storage_bytes_on(nb::handle tensor, const std::string& device) const {
  const nb::object place = read(device_, tensor);
  if (!place.is_valid() || device != nb::str(place).c_str()) return 0;
  const nb::object storage = or_null(PyObject_CallOneArg(storage_.ptr(), tensor.ptr()));
  return storage.is_valid() ? call_for_number(storage.type().attr("nbytes"), storage) : 0;
}

TensorType TorchObjects::type_of(nb::handle tensor) const {
  const nb::object dtype = read(dtype_, tensor);
  const std::string name = dtype.is_valid() ? nb::str(dtype).c_str() : "";
  return {name.substr(name.find('.') + 1), call_for_numbers(size_, tensor)};
}

TensorType TorchObjects::type_before_expanding(nb::handle tensor) const {
  TensorType type = type_of(tensor);
  const Shape strides = call_for_numbers(stride_, tensor);
  for (std::size_t i = 0; i < std::min(strides.size(), type.shape.size()); ++i) {
    if (strides[i] == 0) type.shape[i] = 1;
  }
  return type;
}

bool TorchObjects::requires_gradients(nb::handle tensor) const {
  return read(requires_grad_, tensor).ptr() == Py_True;
}

bool TorchObjects::is_shared_with_native_code(nb::handle tensor) const {
  return call_for_number(use_count_, tensor) > 1;
}

nb::object TorchObjects::hooks_of(nb::handle tensor) const { return read(backward_hooks_, tensor); }

nb::object TorchObjects::gradient_of(nb::handle tensor) const {
  // Asking any other tensor gives a warning.
  return read(is_leaf_, tensor).ptr() == Py_True ? read(grad_, tensor) : nb::object();
}

nb::object TorchObjects::graph_of(nb::handle tensor) const { return read(grad_fn_, tensor); }

nb::object TorchObjects::base_of_view(nb::handle tensor) const { return read(base_, tensor); }

std::vector<nb::object> TorchObjects::next_nodes(nb::handle node) {
  std::vector<nb::object> nodes;
  const nb::object edges = attribute_of(node, "next_functions");
  if (!edges.is_valid()) return nodes;
  for (const nb::handle edge : edges) {
    if (nb::object next = edge[0]; !next.is_none()) nodes.push_back(std::move(next));
  }
  return nodes;
}

bool TorchObjects::is_saved_tensor(nb::handle object) {
  return std::string_view(Py_TYPE(object.ptr())->tp_name).ends_with("_autograd.SavedTensor");
}

std::vector<nb::object> TorchObjects::contents_of(nb::handle saved) {
  std::vector<nb::object> contents;
  if (nb::object data = attribute_of(saved, "data"); data.is_valid()) contents.push_back(data);
  const nb::object hook = attribute_of(saved, "unpack_hook");
  if (hook.is_valid() && PyFunction_Check(hook.ptr()) &&
      PyFunction_GetClosure(hook.ptr()) != nullptr) {
    contents.push_back(nb::borrow(PyFunction_GetClosure(hook.ptr())));
  }
  return contents;
}

const std::vector<std::string>& TorchObjects::saved_names_of(nb::handle node) {
  const auto [names, is_new] = saved_names_.try_emplace(Py_TYPE(node.ptr()));
  if (is_new) {
    node.type().inc_ref();  // Its address must not pass to another type.
    for (const nb::handle name : nb::steal(PyObject_Dir(node.type().ptr()))) {
      const std::string text = nb::str(name).c_str();
      if (text.starts_with("_raw_saved_") || text == "variable") names->second.push_back(text);
    }
  }
  return names->second;
}

// Never `_saved_x` of a packed tensor: its hook would run a checkpointed forward pass again.
std::vector<TorchObjects::Saved> TorchObjects::saved_by(nb::handle node) {
  std::vector<Saved> saved;
  for (const std::string& name : saved_names_of(node)) {
    const nb::object raw = attribute_of(node, name.c_str());
    if (!raw.is_valid()) continue;
    const bool is_result = name.starts_with("_raw_saved_result") || name == "_raw_saved_output";
    const bool is_many = nb::isinstance<nb::tuple>(raw);
    bool all_plain = true;
    bool needs_unpacking = false;
    for (const nb::handle each : is_many ? raw : nb::make_tuple(raw)) {
      if (is_tensor(each) || each.is_none()) {
        saved.push_back({nb::borrow(each), is_result});
      } else if (nb::hasattr(each.type(), "data")) {
        for (const nb::object& inner : contents_of(each)) saved.push_back({inner, is_result});
      } else {
        needs_unpacking = true;
        all_plain = all_plain && holds_plain_tensor(each);
      }
    }
    if (needs_unpacking && all_plain) {
      saved.push_back(
          {attribute_of(node, name == "_raw_saved_tensors" ? "saved_tensors" : &name[4]),
           is_result});
    }
  }
  std::erase_if(saved, [](const Saved& each) { return !each.value.is_valid(); });
  return saved;
}

}  // namespace memgauge::cpython
