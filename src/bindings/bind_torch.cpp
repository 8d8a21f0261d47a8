#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <array>
#include <vector>

#include "bindings/parts.hpp"
#include "cpython/inspection.hpp"
#include "cpython/interpreter_folders.hpp"
#include "monitor/process.hpp"
#include "probes/late_attach.hpp"
#include "system/gaps.hpp"
#include "system/warning.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
using monitor::current;

/// One entry of `torch.cuda.memory_snapshot()`, as the calls that would have made it.
void describe_segment(nb::handle segment, std::vector<probes::Observation>& calls) {
  const auto number = [](nb::handle from, const char* key) {
    return nb::cast<std::uint64_t>(from[key]);
  };
  const auto device = probes::TorchDevice::cuda(nb::cast<int>(segment["device"]));
  const auto [high, low] =
      nb::cast<std::pair<std::uint64_t, std::uint64_t>>(segment["segment_pool_id"]);
  const std::uint64_t stream = number(segment, "stream");
  std::uint64_t address = number(segment, "address");
  calls.emplace_back(probes::SegmentAdded{.device = device,
                                          .expandable = nb::cast<bool>(segment["is_expandable"]),
                                          .adopted = true,
                                          .address = address,
                                          .size = number(segment, "total_size"),
                                          .stream = stream,
                                          .pool = {high, low}});
  for (const nb::handle block : segment["blocks"]) {
    const auto state = nb::cast<std::string>(block["state"]);
    const std::uint64_t size = number(block, "size");
    if (state != "inactive") {
      calls.emplace_back(probes::Allocated{.device = device,
                                           .adopted = true,
                                           .address = address,
                                           .size = size,
                                           .requested = number(block, "requested_size"),
                                           .stream = stream,
                                           .pool = {high, low}});
      if (state != "active_allocated") calls.emplace_back(probes::Freed{device, true, address});
    }
    address += size;
  }
}

void attach_late(const nb::callable& take_snapshot) {
  std::vector<probes::Observation> existing;
  probes::expect_snapshot();
  try {
    for (const nb::handle segment : take_snapshot()) describe_segment(segment, existing);
  } catch (...) {
    probes::adopt({});  // The totals will not match, and the device falls back to counters.
    throw;
  }
  probes::adopt(existing);
}

/// Native, so that `torch.compile` finds no frame of ours to trace.
template <class Work>
nb::object optimizer_hook(const Work& work) {
  return nb::cpp_function([work](nb::handle optimizer, nb::handle /*args*/, nb::handle /*kwargs*/) {
    try {
      work(optimizer);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C belongs to the program.
      system::warn_once("step", "a step's counters could not be read; the program goes on");
    } catch (const std::exception& error) {
      system::note_gap("memgauge failed at an optimizer's step, so steps may be missing");
      system::warn_once("step", error.what());
    }
  });
}

/// Inside a compiled function, `torch.compile` would otherwise trace each frame that starts.
void call_untraced(nb::handle function, nb::handle set_eval_frame) {
  if (set_eval_frame.is_none()) {
    function();
    return;
  }
  const nb::object tracer = set_eval_frame(nb::none());
  try {
    function();
  } catch (const nb::python_error&) {
    set_eval_frame(tracer);
    throw;
  }
  set_eval_frame(tracer);
}

/// ZeRO steps one optimizer several times in a row, each time with another share of the parameters.
std::uint64_t optimizer_and_share(nb::handle optimizer) {
  std::uint64_t id = address_of(optimizer.ptr());
  const nb::object groups = nb::getattr(optimizer, "param_groups", nb::none());
  if (!nb::isinstance<nb::list>(groups)) return id;
  for (const nb::handle group : nb::borrow<nb::list>(groups)) {
    PyObject* const list = PyDict_GetItemString(group.ptr(), "params");
    if (list == nullptr || !nb::isinstance<nb::list>(list) || PyList_Size(list) == 0) continue;
    id = mix(id, address_of(PyList_GetItem(list, 0)));
  }
  return id;
}

auto optimizer_hooks(const nb::object& on_step, const nb::object& set_eval_frame) {
  return std::pair(
      optimizer_hook([](nb::handle /*optimizer*/) { current().tracker().optimizer_began(); }),
      optimizer_hook([on_step, set_eval_frame](nb::handle optimizer) {
        if (current().tracker().optimizer_ended(optimizer_and_share(optimizer))) {
          call_untraced(on_step, set_eval_frame);
        }
        cpython::inspect_after_step(optimizer);
      }));
}

}  // namespace

void bind_torch(nb::module_& module) {
  using probes::Attachment;
  nb::class_<Attachment>(module, "Attachment")
      .def_ro("cpu_tensors", &Attachment::cpu_tensors)
      .def_ro("shared_tensors", &Attachment::shared_tensors)
      .def_ro("backward", &Attachment::backward)
      .def_ro("gpu_type", &Attachment::gpu_type)
      .def_ro("gpu_reason", &Attachment::gpu_reason)
      .def_ro("is_late", &Attachment::is_late)
      .def_prop_ro("gpu", [](const Attachment& attachment) {
        return std::array{"none", "basic", "full"}.at(index_of(attachment.gpu));
      });
  module.def("attach_to_torch", &monitor::attach_to_torch);
  module.def("attach_late", attach_late);
  module.def("note_code_folders", [] { cpython::note_code_folders(/*may_read_disk=*/false); });
  module.def("watch_objects", cpython::watch_objects);
  module.def("inspect_at_end", cpython::inspect_at_end, nb::arg().none());
  module.def("optimizer_hooks", optimizer_hooks, nb::arg(), nb::arg().none());
}

}  // namespace memgauge::bindings
