// The operator layer's side of what the virtual GPU sees: frees, copies and kernels.
#include <cstring>

#include "cpython/operator_layer.hpp"
#include "cpython/operator_scope.hpp"
#include "model/ids.hpp"

namespace memgauge::cpython {

using values::Effort;
using values::Origin;
using AccessKind = probes::MemoryAccess::Kind;

void OperatorLayer::on_access(const probes::MemoryAccess& access) {
  values::BlockTable& blocks = only_layer->values_.blocks();
  switch (access.kind) {
    case AccessKind::free:
      return blocks.freed(address_of(access.to), access.size);
    case AccessKind::begin_capture:
    case AccessKind::end_capture:
      return blocks.set_capturing(access.kind == AccessKind::begin_capture);
    default:
      break;
  }
  if (running_operator.is_recorded) {
    const bool is_number =
        access.size == sizeof(std::int32_t) || access.size == sizeof(std::int64_t);
    if (access.kind == AccessKind::download && running_operator.length && is_number) {
      std::memcpy(access.to, &*running_operator.length, access.size);
    }
  } else if (access.kind == AccessKind::overwrite) {
    blocks.touched(address_of(access.to));
  } else if (access.kind == AccessKind::launch || access.kind == AccessKind::driver_launch) {
    for (const std::uint64_t address : probes::addresses_in(access)) blocks.touched(address);
  } else if (nb::is_alive() && Py_IsInitialized() != 0) {
    const nb::gil_scoped_acquire gil;
    try {
      without_raising([&] { only_layer->on_copy(access); });
    } catch (const nb::python_error&) {
      PyErr_SetInterrupt();  // Ctrl-C cannot pass through CUDA's functions.
    }
  }
}

/// PyTorch hides some copies from a mode, such as those of `torch.tensor` and of NCCL.
void OperatorLayer::on_copy(const probes::MemoryAccess& access) {
  const auto lock = lock_values();
  const std::uint64_t to = address_of(access.to);
  const std::uint64_t from = address_of(access.from);
  if (access.kind == AccessKind::upload) {
    const std::optional<Source> source = trace_.operator_runs();
    values_.upload(
        to, {static_cast<const std::byte*>(access.from), access.size},
        source || weights_.is_absent({from, access.size}) ? Origin::invented : Origin::known);
    if (source && source->mark.has_invented_length)
      steering_.note(source->mark.read, monitor::Steered::size);
  } else if (access.kind == AccessKind::download) {
    values::Operand source = values_.bytes_at(from, access.size);
    source.layout.dtype = source.value->dtype;
    values_.evaluator().read(source.value, source.layout.offset,
                             {static_cast<std::byte*>(access.to), access.size},
                             Effort::for_reading(source.layout));
    const bool is_float = source.layout.dtype.is_floating();
    trace_.follow({.mark = mark_here(source.origin()), .has_read_integer = !is_float}, is_float);
  } else {
    values_.copy(to, from, access.size, access.times,
                 access.kind == AccessKind::copy ? Origin::known : Origin::invented);
  }
}

}  // namespace memgauge::cpython
