#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/tensor_type.hpp"

namespace memgauge::cpython {

namespace nb = nanobind;

/// Null, with the error cleared, if there is no such attribute or reading it raises.
nb::object attribute_of(nb::handle object, const char* name);

/// An entry of the object's own dictionary, or null. It runs none of the program's code.
nb::object own_attribute(nb::handle object, const char* name);

/// Such an entry that is a dictionary, or else an empty one.
nb::dict dictionary_in(nb::handle object, const char* name);

bool is_array(nb::handle object);
/// The NumPy array that owns the memory, or whatever that one was made from.
nb::object base_of(nb::handle array);

/// Reads PyTorch's objects without running the program's code, dispatching an operator or
/// unpacking a saved tensor. Use it only while a `NoSideEffects` lives.
class TorchObjects {
 public:
  explicit TorchObjects(nb::handle torch);

  /// Turns off `__torch_function__`, and the collector, so that looking frees nothing.
  class NoSideEffects {
   public:
    explicit NoSideEffects(const TorchObjects& torch);
    NoSideEffects(const NoSideEffects&) = delete;
    NoSideEffects& operator=(const NoSideEffects&) = delete;
    ~NoSideEffects();

   private:
    bool collector_was_on_;
    nb::object guard_;
  };

  [[nodiscard]] bool is_tensor(nb::handle object) const { return is_a(object, tensor_type_); }
  [[nodiscard]] bool is_module(nb::handle object) const { return is_a(object, module_type_); }
  [[nodiscard]] bool is_optimizer(nb::handle object) const { return is_a(object, optimizer_type_); }

  /// A subclass such as DTensor has no memory of its own, only other tensors inside it.
  [[nodiscard]] bool is_wrapper(nb::handle tensor) const;

  /// Where the tensor's storage begins, or zero.
  [[nodiscard]] std::uint64_t storage_address(nb::handle tensor) const;
  [[nodiscard]] std::uint64_t bytes_in_view(nb::handle tensor) const;

  /// Of the whole storage, if the tensor is on this device. Otherwise zero.
  [[nodiscard]] std::uint64_t storage_bytes_on(nb::handle tensor, const std::string& device) const;

  [[nodiscard]] TensorType type_of(nb::handle tensor) const;
  /// With the length 1 for each dimension that only repeats its elements.
  [[nodiscard]] TensorType type_before_expanding(nb::handle tensor) const;
  [[nodiscard]] bool requires_gradients(nb::handle tensor) const;
  /// Newer PyTorch then holds a reference to the Python object too.
  [[nodiscard]] bool is_shared_with_native_code(nb::handle tensor) const;

  /// Null if there is none.
  [[nodiscard]] nb::object hooks_of(nb::handle tensor) const;
  [[nodiscard]] nb::object gradient_of(nb::handle tensor) const;
  [[nodiscard]] nb::object graph_of(nb::handle tensor) const;
  [[nodiscard]] nb::object base_of_view(nb::handle tensor) const;

  /// The nodes that a node of a graph leads to.
  static std::vector<nb::object> next_nodes(nb::handle node);
  /// Whether this is the box in which autograd keeps a tensor, as checkpointing's own objects do.
  static bool is_saved_tensor(nb::handle object);
  /// The tensor in such a box, or what its hooks have made of it and what they keep.
  static std::vector<nb::object> contents_of(nb::handle saved);
  struct Saved {
    nb::object value;
    /// The node's own operator made it.
    bool is_result = false;
  };
  /// What a node has saved for the backward pass, as it is stored.
  std::vector<Saved> saved_by(nb::handle node);

 private:
  const std::vector<std::string>& saved_names_of(nb::handle node);
  static bool is_a(nb::handle object, nb::handle type) {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
  }

  nb::object tensor_type_, module_type_, optimizer_type_, disable_overrides_, plain_dispatch_;
  /// `TensorBase`'s own methods and descriptors, which no subclass can replace.
  nb::object data_ptr_, storage_offset_, element_size_, numel_, is_leaf_, grad_, grad_fn_;
  nb::object size_, stride_, dtype_, requires_grad_, backward_hooks_, use_count_;
  nb::object device_, storage_, base_;
  std::unordered_map<const void*, std::vector<std::string>> saved_names_;
};

}  // namespace memgauge::cpython
