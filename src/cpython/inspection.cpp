#include "cpython/inspection.hpp"

#include <atomic>
#include <memory>

#include "cpython/dataset_search.hpp"
#include "cpython/frame_walker.hpp"
#include "cpython/holder_search.hpp"
#include "cpython/interpreter_folders.hpp"
#include "cpython/inventory.hpp"
#include "cpython/python_frames.h"
#include "cpython/tensor_classifier.hpp"
#include "memgauge/error.hpp"
#include "monitor/fit_hooks.hpp"
#include "monitor/process.hpp"
#include "system/warning.hpp"

namespace memgauge::cpython {
namespace {

using monitor::current;
using monitor::InspectionReason;

struct Inspector {
  explicit Inspector(nb::handle module) : torch(module) {}

  TorchObjects torch;
  TensorClassifier classifier{torch};
  bool is_busy = false;
  /// The address of the error that the last inventory was taken for.
  const void* inventoried_failure = nullptr;
};

/// Never destroyed: it holds Python's objects. Guarded by the GIL.
Inspector* inspector = nullptr;
std::atomic<bool> is_requested{false};

nb::object exception_in_hand() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_GetExcInfo(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return nb::steal(value);
}

monitor::InspectionResult carry_out(const monitor::InspectionRequest& request, nb::handle exception,
                                    nb::handle failure) {
  monitor::InspectionResult found;
  const bool needs_scopes =
      request.discover || request.host_holders || !request.growing_blocks.empty();
  if (!needs_scopes && !request.classify) return found;
  note_code_folders(/*may_read_disk=*/true);
  const TorchObjects::NoSideEffects no_side_effects(inspector->torch);
  const Scopes scopes = needs_scopes ? read_scopes(exception, failure) : Scopes{};
  if (request.discover) inspector->classifier.discover(scopes, found);
  const bool with_settings = request.inventory || !request.growing_blocks.empty();
  if (request.classify || with_settings) inspector->classifier.take(found, with_settings);
  if (request.inventory)
    found.inventory = take_inventory(inspector->torch, scopes, *request.inventory, found);
  find_holders(inspector->torch, scopes, request, found);
  found.running = scopes.running;
  return found;
}

void inspect(InspectionReason reason, nb::handle exception, nb::handle optimizer = {}) noexcept {
  // During a collection, garbage is half taken apart.
  if (inspector == nullptr || inspector->is_busy || current().tracker().is_collecting()) return;
  inspector->is_busy = true;
  try {
    if (optimizer.is_valid() && inspector->classifier.add_optimizer(optimizer)) {
      current().inspections().expect_new_tensors();
    }
    nb::object failure = find_out_of_memory_error(exception);
    const monitor::ErrorInHand error{failure.is_valid(),
                                     failure.ptr() != inspector->inventoried_failure};
    if (const auto request = current().inspections().begin(reason, error)) {
      if (request->inventory && request->inventory->at_failure) {
        inspector->inventoried_failure = failure.ptr();
      } else {
        failure.reset();
      }
      current().inspections().finish(carry_out(*request, exception, failure));
    }
  } catch (const std::exception&) {
    system::warn_once("inspection", "could not look at the program's objects; it goes on");
  }
  inspector->is_busy = false;
}

/// Once workers share the process's pages, to look at its objects would copy them.
void inspect_before_fork() noexcept {
  if (inspector == nullptr || inspector->is_busy || !current().inspections().wants_dataset())
    return;
  try {
    const Scopes scopes = read_scopes({});
    if (const auto container = find_dataset_container(scopes)) {
      current().inspections().record_holder(*container, scopes.running);
    }
  } catch (const std::exception&) {
    system::warn_once("inspection", "could not look at the program's objects; it goes on");
  }
}

/// CPython runs a pending call on the main thread, between two instructions.
void request_safe_point() {
  const auto at_safe_point = [](void* /*unused*/) {
    is_requested = false;
    inspect(InspectionReason::routine, exception_in_hand());
    return 0;
  };
  if (!is_requested.exchange(true) && Py_AddPendingCall(at_safe_point, nullptr) != 0) {
    is_requested = false;
  }
}

}  // namespace

void watch_objects(nb::handle torch) {
  note_code_folders(/*may_read_disk=*/true);
  inspector = new Inspector(torch);
  nb::object code = torch.attr("nn").attr("Module").attr("_wrapped_call_impl").attr("__code__");
  memgauge_set_module_call(reinterpret_cast<PyCodeObject*>(code.release().ptr()));
  nb::module_::import_("gc")
      .attr("callbacks")
      .attr("append")(nb::cpp_function([](nb::handle phase, nb::handle /*figures*/) {
        if (monitor::Monitor* const running = monitor::current_if_started()) {
          running->tracker().set_collecting(
              PyUnicode_CompareWithASCIIString(phase.ptr(), "start") == 0);
        }
      }));
  if (const nb::module_ os = nb::module_::import_("os"); nb::hasattr(os, "register_at_fork")) {
    os.attr("register_at_fork")(nb::arg("before") = nb::cpp_function(inspect_before_fork));
  }
  monitor::set_safe_point_request(request_safe_point);
}

void inspect_after_step(nb::handle optimizer) {
  inspect(InspectionReason::routine, {}, optimizer);
  monitor::stop_if_enough_steps();
}

void inspect_at_end(nb::handle exception) {
  // Without PyTorch, only a traceback's lines need the folders.
  if (inspector != nullptr || !exception.is_none()) note_code_folders(/*may_read_disk=*/true);
  inspect(InspectionReason::ending, exception);
}

void end_cell(nb::handle exception, bool ran_out) {
  if (current().inspections().has_cell_allocated() || ran_out) inspect_at_end(exception);
  const nb::object type = exception.is_none() ? nb::str("") : exception.type().attr("__name__");
  current().end_cell(to_utf8(type.ptr()), ran_out);
}

monitor::LiveTensors list_live_tensors(std::string_view device, OwnAllocations* own,
                                       const Scopes::Variables& first) {
  if (inspector == nullptr) return {};
  if (inspector->is_busy || current().tracker().is_collecting())
    throw Error("tensors cannot be listed while Python collects garbage, or another listing runs");
  const std::unique_ptr<bool, void (*)(bool*)> busy(&(inspector->is_busy = true),
                                                    [](bool* flag) { *flag = false; });
  note_code_folders(/*may_read_disk=*/true);
  const TorchObjects::NoSideEffects no_side_effects(inspector->torch);
  const Scopes scopes = read_scopes(exception_in_hand());
  monitor::InspectionResult classified;
  inspector->classifier.discover(scopes, classified);
  inspector->classifier.take(classified, /*with_settings=*/false);
  current().inspections().record_uses(classified);
  monitor::InventoryRequest request =
      monitor::request_live_tensors(current().events(), device, own);
  const monitor::InventorySeen seen =
      take_thorough_inventory(inspector->torch, scopes, first, request);
  return monitor::describe_live_tensors(current().events(), device, request, seen);
}

}  // namespace memgauge::cpython
