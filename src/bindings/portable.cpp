#include "sensors/portable.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include "bindings/parts.hpp"
#include "formats/recording/run_folder.hpp"
#include "recorder/job.hpp"
#include "system/locked_file.hpp"

namespace memgauge::bindings {

namespace nb = nanobind;

void bind_platform(nb::module_& module) {
  module.attr("is_portable") = true;
  module.def("offer_memory", [](std::uint64_t resident, std::uint64_t highest, std::uint64_t total,
                                std::uint64_t available) {
    sensors::offer_memory({resident, highest, std::nullopt}, {total, available});
  });
  nb::class_<system::LockedFile>(module, "ExitFile")
      .def("__init__",
           [](system::LockedFile* self, const std::filesystem::path& folder) {
             new (self) system::LockedFile(folder, recorder::file_stem(), formats::exit_extension);
           })
      .def(
          "write",
          [](system::LockedFile& file, std::optional<int> code, std::optional<int> signal) {
            file.append(formats::encode_exit({code, signal}));
          },
          nb::arg().none(), nb::arg().none());
}

}  // namespace memgauge::bindings
