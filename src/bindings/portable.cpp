#include "sensors/portable.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include "bindings/parts.hpp"
#include "formats/locked_file.hpp"
#include "formats/run_folder.hpp"
#include "monitor/job.hpp"

namespace memgauge::bindings {

namespace nb = nanobind;

void bind_platform(nb::module_& module) {
  module.attr("is_portable") = true;
  module.def("offer_memory", [](std::uint64_t resident, std::uint64_t highest, std::uint64_t total,
                                std::uint64_t available) {
    sensors::offer_memory({resident, highest, std::nullopt}, {total, available});
  });
  nb::class_<formats::LockedFile>(module, "ExitFile")
      .def("__init__",
           [](formats::LockedFile* self, const std::filesystem::path& folder) {
             new (self) formats::LockedFile(folder, monitor::file_stem(), formats::exit_extension);
           })
      .def(
          "write",
          [](formats::LockedFile& file, std::optional<int> code, std::optional<int> signal) {
            file.append(formats::encode_exit({code, signal}));
          },
          nb::arg().none(), nb::arg().none());
}

}  // namespace memgauge::bindings
