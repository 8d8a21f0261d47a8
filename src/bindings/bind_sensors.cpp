#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/parts.hpp"
#include "supervisor/sensor_check.hpp"

namespace memgauge::bindings {

void bind_sensors(nanobind::module_& module) {
  module.def("check_sensors", [] {
    std::vector<std::tuple<bool, std::string, std::string>> rows;
    for (const auto& [works, sensor, detail] : supervisor::check_sensors()) {
      rows.emplace_back(works, sensor, detail);
    }
    return rows;
  });
}

}  // namespace memgauge::bindings
