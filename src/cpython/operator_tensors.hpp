#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "values/layout.hpp"

namespace memgauge::cpython {

namespace nb = nanobind;

/// Where a tensor's elements are.
struct TensorPlace {
  /// The address at which its storage begins. Zero if it has no elements.
  std::uint64_t storage = 0;
  values::Layout layout{};
};

/// Reads tensors by `TensorBase`'s own methods, which no subclass can replace.
class TensorReader {
 public:
  explicit TensorReader(nb::handle torch);

  /// Turns off `__torch_function__`, which has had its turn by the time an operator is dispatched.
  class NoOverrides {
   public:
    explicit NoOverrides(const TensorReader& tensors);
    NoOverrides(const NoOverrides&) = delete;
    NoOverrides& operator=(const NoOverrides&) = delete;
    ~NoOverrides();

   private:
    nb::object guard_;
  };

  [[nodiscard]] bool is_tensor(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr())) !=
           0;
  }
  /// A subclass such as DTensor, which turns an operator into others.
  [[nodiscard]] bool is_wrapper_type(nb::handle type) const;
  [[nodiscard]] bool is_on_cpu(nb::handle tensor) const;

  // These need a `NoOverrides`.
  [[nodiscard]] bool is_on_gpu(nb::handle tensor) const;
  /// False for a sparse, nested or quantised tensor.
  [[nodiscard]] bool is_strided(nb::handle tensor) const;
  [[nodiscard]] TensorPlace place_of(nb::handle tensor) const;
  /// As `place_of` gives it, but zero for a tensor that is not strided.
  [[nodiscard]] std::uint64_t storage_of(nb::handle tensor) const;
  /// "float32".
  [[nodiscard]] const std::string& dtype_name(nb::handle tensor) const {
    return facts_of(tensor).name;
  }
  [[nodiscard]] values::DType type_of(nb::handle tensor) const;
  [[nodiscard]] std::uint64_t elements_in(nb::handle tensor) const;
  /// It is an `nn.Parameter` of at least so many bytes.
  [[nodiscard]] bool is_large_parameter(nb::handle tensor, std::uint64_t bytes) const;

 private:
  struct TypeFacts {
    values::DType dtype;
    bool is_complex;
    bool is_quantised;
    std::string name;
  };
  const TypeFacts& facts_of(nb::handle tensor) const;

  nb::object tensor_type_, plain_dispatch_, disable_overrides_, strided_, bool_;
  nb::object is_cuda_, is_cpu_, is_nested_, is_quantized_, layout_, dtype_;
  nb::object data_ptr_, storage_offset_, size_, stride_, numel_, is_conj_, is_neg_;
  nb::object parameter_type_;
  mutable std::unordered_map<const void*, TypeFacts> types_;
};

}  // namespace memgauge::cpython
