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
      grad_fn_(tensor_type_.attr("grad_fn")) {}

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

nb::object TorchObjects::gradient_of(nb::handle tensor) const {
  // Asking any other tensor gives a warning.
  return read(is_leaf_, tensor).ptr() == Py_True ? read(grad_, tensor) : nb::object();
}

nb::object TorchObjects::graph_of(nb::handle tensor) const { return read(grad_fn_, tensor); }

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

// Never `_saved_x` of a packed tensor: its hook would run a checkpointed forward pass again.
std::vector<nb::object> TorchObjects::saved_by(nb::handle node) {
  const auto [names, is_new] = saved_names_.try_emplace(Py_TYPE(node.ptr()));
  if (is_new) {
    node.type().inc_ref();  // Its address must not pass to another type.
    for (const nb::handle name : nb::steal(PyObject_Dir(node.type().ptr()))) {
      const std::string text = nb::str(name).c_str();
      if (text.starts_with("_raw_saved_") || text == "variable") names->second.push_back(text);
    }
  }
  std::vector<nb::object> saved;
  for (const std::string& name : names->second) {
    const nb::object raw = attribute_of(node, name.c_str());
    if (!raw.is_valid()) continue;
    const bool is_many = nb::isinstance<nb::tuple>(raw);
    bool all_plain = true;
    bool needs_unpacking = false;
    for (const nb::handle each : is_many ? raw : nb::make_tuple(raw)) {
      if (is_tensor(each) || each.is_none()) {
        saved.push_back(nb::borrow(each));
      } else if (nb::hasattr(each.type(), "data")) {
        std::ranges::move(contents_of(each), std::back_inserter(saved));
      } else {
        needs_unpacking = true;
        all_plain = all_plain && holds_plain_tensor(each);
      }
    }
    if (needs_unpacking && all_plain) {
      saved.push_back(
          attribute_of(node, name == "_raw_saved_tensors" ? "saved_tensors" : &name[4]));
    }
  }
  std::erase_if(saved, [](const nb::object& each) { return !each.is_valid(); });
  return saved;
}

}  // namespace memgauge::cpython
