#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "analysis/report/cells.hpp"
#include "api/load.hpp"
#include "api/timelines.hpp"
#include "bindings/parts.hpp"
#include "cpython/inspection.hpp"
#include "cpython/notebook.hpp"
#include "formats/export/report_json.hpp"
#include "formats/export/timeline_json.hpp"
#include "formats/recording/run_folder.hpp"
#include "monitor/process.hpp"
#include "recorder/cell_sources.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
using monitor::current;

void bind_cells(nb::module_& module) {
  module.def("watch_shell", cpython::watch_shell);
  module.def("add_cell", [](const std::string& file, std::string name, std::string text,
                            std::vector<std::string> quotes) {
    const std::scoped_lock lock(current().events());
    recorder::add_cell(current().events(), file,
                       {std::move(name), std::move(text), std::move(quotes)});
  });
  module.def("record_cell_line", [](std::string_view file, std::uint32_t line) {
    const std::scoped_lock lock(current().events());
    recorder::record_cell_line(current().events(), file, line);
  });
  module.def("cell_sources", [] {
    const std::scoped_lock lock(current().events());
    analysis::ProcessView view({current().events().catalog(), current().events().ledger()});
    return analysis::cell_sources(view);
  });
  module.def("begin_cell", [](std::string_view name) {
    cpython::note_variables_before_cell();
    current().begin_cell(name);
  });
  module.def("end_cell", cpython::end_cell, nb::arg().none(), nb::arg());
  module.def("set_aside_ended_run", formats::set_aside_ended_run);
  module.def("load_as_if_ended", api::load_as_if_ended);
  module.def("small_timeline_json", [](const Report& report) {
    return formats::to_json(api::read_small_timeline(report));
  });
}

void bind_live_tensors(nb::module_& module) {
  using monitor::LiveTensors, monitor::OwnPeak;
  nb::class_<LiveTensors>(module, "LiveTensors")
      .def("rows_json", [](const LiveTensors& live) { return formats::rows_json(live.rows); })
      .def_ro("in_tracebacks", &LiveTensors::in_tracebacks)
      .def_ro("in_outputs", &LiveTensors::in_outputs);
  nb::class_<OwnPeak>(module, "OwnPeak")
      .def_ro("device", &OwnPeak::device)
      .def_ro("peak", &OwnPeak::peak)
      .def_ro("left", &OwnPeak::left)
      .def("lines_json", [](const OwnPeak& found) { return formats::lines_json(found.lines); });
  nb::class_<OwnAllocations>(module, "OwnAllocations").def("peaks", [](OwnAllocations& own) {
    return monitor::describe_own_peaks(current().events(), own);
  });
  module.def("watch_allocations", [] {
    const std::scoped_lock lock(current().events());
    return current().events().watch_allocations();
  });
  module.def("list_live_tensors", cpython::list_live_tensors, nb::arg(), nb::arg().none(),
             nb::arg());
}

}  // namespace

void bind_notebook(nb::module_& module) {
  bind_cells(module);
  bind_live_tensors(module);
}

}  // namespace memgauge::bindings
