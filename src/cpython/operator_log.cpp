#include "cpython/operator_log.hpp"

#include <algorithm>
#include <optional>

#include "cpython/inventory.hpp"
#include "model/tensor_type.hpp"
#include "monitor/operator_recorder.hpp"
#include "monitor/process.hpp"
#include "system/warning.hpp"

namespace memgauge::cpython {
namespace {

template <class Work>
void log_without_raising(const Work& work) {
  const auto give_up = [](const char* what) {
    system::warn_once("operators",
                      std::string("could not describe an operator's tensors: ") + what);
  };
  try {
    work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C belongs to the program.
    give_up(error.what());
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

}  // namespace

OperatorLog::OperatorLog(nb::handle torch)
    : tensors_(torch),
      overload_type_(torch.attr("_ops").attr("OpOverload")),
      count_modes_(torch.attr("_C").attr("_len_torch_dispatch_stack")) {}

const OperatorLog::Known& OperatorLog::describe(nb::handle overload) {
  if (const auto found = operators_.find(overload.ptr()); found != operators_.end())
    return found->second;
  std::string name;
  if (!overload.attr("is_view").is(Py_True)) {
    name = nb::str(overload.attr("_schema").attr("name")).c_str();
    if (name.starts_with("aten::")) name.erase(0, name.find_first_not_of('_', name.find("::") + 2));
  }
  return operators_[overload.ptr()] = {nb::borrow(overload), name};
}

void OperatorLog::collect(nb::handle argument, std::vector<nb::handle>& tensors) const {
  if (tensors_.is_tensor(argument)) {
    if (!tensors_.is_wrapper_type(argument.type())) tensors.push_back(argument);
  } else if (PyList_Check(argument.ptr()) || PyTuple_Check(argument.ptr())) {
    for (const nb::handle item : argument) collect(item, tensors);
  }
}

std::string OperatorLog::type_of(nb::handle tensor) const {
  const values::Layout layout = tensors_.place_of(tensor).layout;
  TensorType type{tensors_.dtype_name(tensor), layout.shape};
  for (std::size_t i = 0; i < type.shape.size(); ++i) {
    if (layout.strides[i] == 0) type.shape[i] = std::min<std::uint64_t>(type.shape[i], 1);
  }
  return type.text();
}

void OperatorLog::note_results(const std::string& name, const std::vector<nb::handle>& inputs,
                               nb::handle result) {
  const TensorReader::NoOverrides plain(tensors_);
  std::vector<std::uint64_t> read;
  read.reserve(inputs.size());
  for (const nb::handle input : inputs) read.push_back(tensors_.storage_of(input));
  std::ranges::sort(read);
  std::vector<nb::handle> outputs;
  collect(result, outputs);
  std::vector<monitor::OperatorResult> made;
  for (const nb::handle output : outputs) {
    const std::uint64_t address = tensors_.storage_of(output);
    if (address != 0 && !std::ranges::binary_search(read, address))
      made.push_back({address, type_of(output)});
  }
  monitor::record_operator(monitor::current().events(), name, read, made);
}

nb::object OperatorLog::record(nb::handle overload, const nb::tuple& args, const nb::dict& kwargs,
                               const Run& run) {
  std::string name;
  std::vector<nb::handle> inputs;
  log_without_raising([&] {
    name = describe(overload).name;
    if (name.empty()) return;
    collect(args, inputs);
    for (const auto [key, argument] : kwargs) collect(argument, inputs);
  });
  if (name.empty()) return run();
  nb::object result;
  try {
    const monitor::RunningOperatorName running(monitor::current().events(), name);
    result = run();
  } catch (const nb::python_error& error) {
    if (!find_out_of_memory_error(error.value()).is_valid()) throw;
    log_without_raising([&] {
      const TensorReader::NoOverrides plain(tensors_);
      constexpr std::size_t most_inputs = 4;
      std::vector<monitor::OperandSeen> operands;
      for (const nb::handle input : inputs) {
        if (operands.size() < most_inputs && tensors_.storage_of(input) != 0)
          operands.push_back({"", type_of(input), true});
      }
      note_failed_operator(std::move(operands));
    });
    throw;
  }
  log_without_raising([&] { note_results(name, inputs, result); });
  return result;
}

nb::object OperatorLog::dispatch(nb::handle overload, nb::handle types, const nb::tuple& args,
                                 const nb::dict& kwargs, const Run& run) {
  // Below us there are only the compiler's modes, whose tensors have no memory.
  if (nb::cast<int>(count_modes_()) > 0 || !nb::isinstance(overload, overload_type_))
    return overload(*args, **kwargs);
  for (const nb::handle type : types) {
    // The subclass goes first, and we see the operators that it calls.
    if (tensors_.is_wrapper_type(type)) return nb::borrow(Py_NotImplemented);
  }
  return record(overload, args, kwargs, run);
}

}  // namespace memgauge::cpython
