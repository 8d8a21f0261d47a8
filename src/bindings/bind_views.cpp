#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "analysis/compare/diff.hpp"
#include "analysis/compare/gates.hpp"
#include "api/exports.hpp"
#include "api/load.hpp"
#include "api/timelines.hpp"
#include "bindings/parts.hpp"
#include "formats/export/diff_json.hpp"
#include "formats/export/timeline_json.hpp"
#include "supervisor/machine_view.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;

/// Runs `work(progress)` without the GIL. Ctrl-C cancels it, whether or not anybody is told.
template <class Work>
auto with_progress(nb::handle tell, Work work) {
  const Progress progress = [tell](double fraction) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!tell.is_none()) tell(fraction);
  };
  const nb::gil_scoped_release unlocked;
  return work(progress);
}

void bind_reading(nb::module_& module) {
  module.def(
      "load",
      [](const fs::path& run, nb::handle tell) {
        return with_progress(tell,
                             [&](const Progress& progress) { return api::load(run, progress); });
      },
      nb::arg(), nb::arg().none());
  module.def(
      "load_this_host",
      [](const fs::path& run, nb::handle tell) {
        return with_progress(tell, [&](auto& progress) { return api::load(run, progress, true); });
      },
      nb::arg(), nb::arg().none());
  module.def(
      "timelines_json",
      [](const Report& report, nb::handle tell) {
        return with_progress(tell, [&](const Progress& progress) {
          return formats::to_json(api::read_timelines(report, progress));
        });
      },
      nb::arg(), nb::arg().none());
  nb::class_<api::Follower>(module, "Follower")
      .def(nb::init<const fs::path&, bool>())
      .def("look", &api::Follower::look);
  nb::class_<Diff>(module, "Diff")
      .def("to_json", [](const Diff& diff) { return formats::to_json(diff); })
      .def("grown_past", &analysis::grown_past);
  module.def("compare", &analysis::compare);
}

void bind_writing(nb::module_& module) {
  module.def("write_file", [](const fs::path& path, const nb::bytes& content, bool may_replace) {
    system::OutputFile out(path, may_replace);
    out.write({content.c_str(), content.size()});
    out.commit();
  });
  module.def(
      "export_run",
      [](const Report& report, const std::string& format, const fs::path& path, bool may_replace,
         std::optional<std::int64_t> rank, std::optional<std::int64_t> pid, std::uint64_t first,
         std::uint64_t last, nb::handle tell) {
        return with_progress(tell, [&](const Progress& progress) {
          api::refuse_own_file(report, path);
          system::OutputFile out(path, may_replace);
          return api::export_run(report, format, {rank, pid, {first, last}}, out, progress);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
      nb::arg(), nb::arg().none());
}

void bind_machine(nb::module_& module) {
  using supervisor::MachineView, supervisor::MemoryPool, supervisor::MemoryUser;
  nb::class_<supervisor::MemoryUser>(module, "MemoryUser")
      .def_ro("pid", &supervisor::MemoryUser::pid)
      .def_ro("name", &supervisor::MemoryUser::name)
      .def_ro("bytes", &supervisor::MemoryUser::bytes);
  nb::class_<supervisor::MemoryPool>(module, "MemoryPool")
      .def_ro("label", &supervisor::MemoryPool::label)
      .def_ro("detail", &supervisor::MemoryPool::detail)
      .def_ro("used", &supervisor::MemoryPool::used)
      .def_ro("total", &supervisor::MemoryPool::total)
      .def_ro("users", &supervisor::MemoryPool::users);
  nb::class_<supervisor::ProcessSight>(module, "ProcessSight")
      .def_ro("name", &supervisor::ProcessSight::name)
      .def_ro("script", &supervisor::ProcessSight::script)
      .def_ro("recording", &supervisor::ProcessSight::recording)
      .def_ro("pools", &supervisor::ProcessSight::pools)
      .def_ro("peak_resident", &supervisor::ProcessSight::peak_resident);
  nb::class_<supervisor::MachineView>(module, "MachineView")
      .def(nb::init<>())
      .def("pools", &supervisor::MachineView::pools)
      .def("look_at", &supervisor::MachineView::look_at)
      .def("why_no_gpu", &supervisor::MachineView::why_no_gpu)
      .def("running_jobs", &supervisor::MachineView::running_jobs);
}

}  // namespace

void bind_views(nb::module_& module) {
  bind_reading(module);
  bind_writing(module);
  bind_machine(module);
}

}  // namespace memgauge::bindings
