#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "analysis/compare/gates.hpp"
#include "bindings/parts.hpp"
#include "memgauge/memgauge.hpp"
#include "model/kinds.hpp"
#include "model/size.hpp"
#include "recorder/recorder.hpp"
#include "supervisor/folder_choice.hpp"
#include "supervisor/reporting_role.hpp"

namespace memgauge::bindings {

namespace nb = nanobind;

void bind_commands(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def("to_json", &to_json)
      .def("breaches", &analysis::breaches_of, nb::arg().none(), nb::arg());
  nb::class_<analysis::Breaches>(module, "Breaches")
      .def_ro("excesses", &analysis::Breaches::excesses)
      .def_ro("findings", &analysis::Breaches::findings)
      .def_ro("passed_over", &analysis::Breaches::passed_over);
  module.def("parse_budget", &analysis::parse_budget);
  module.def("check_kind", &analysis::check_kind);
  module.def("finding_kinds", [] { return std::vector(kind_names.begin(), kind_names.end()); });
  module.def("parse_size", &parse_size);
  module.def("format_size", &format_size);
  module.def("prepare_run_folder", &supervisor::prepare_run_folder, nb::arg().none(), nb::arg(),
             nb::arg().none());
  module.def("parse_max_size", &recorder::parse_max_size);
  module.def("claim_reporting_role", [](const std::filesystem::path& folder, bool command_failed) {
    const supervisor::ReportingRole role = supervisor::claim_reporting_role(folder, command_failed);
    return std::tuple(role.tells_verdict, role.has_other_nodes, role.is_last_node);
  });
}

}  // namespace memgauge::bindings
