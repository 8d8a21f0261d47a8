#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/parts.hpp"
#include "cpython/inspection.hpp"
#include "model/error_text.hpp"
#include "monitor/process.hpp"
#include "system/warning.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using monitor::current;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Bytes = std::uint64_t;

auto as_tuples(const StageResult& result) {
  std::map<std::string, std::tuple<Bytes, Bytes, Bytes, std::optional<Bytes>, Bytes>> tuples;
  for (const auto& [device, figures] : result) {
    tuples[device] = {figures.begin, figures.end, figures.peak, figures.peak_reserved,
                      figures.peak_active};
  }
  return tuples;
}

void bind_measuring(nb::module_& module) {
  module.def("begin_stage", [](std::string_view name, const std::vector<std::uint64_t>& of_task) {
    std::vector<StageId> task;
    task.reserve(of_task.size());
    for (const std::uint64_t stage : of_task) task.push_back(static_cast<StageId>(stage));
    return index_of(current().begin_stage(name, task));
  });
  module.def("begin_stage_unless_inside", [](std::string_view name) {
    return index_of(current().begin_stage_unless_inside(name));
  });
  module.def("begin_watch",
             [](bool with_host) { return index_of(current().begin_watch(with_host)); });
  module.def(
      "decide_release",
      [](std::string_view device, bool only_under_pressure, std::optional<Bytes> free) {
        auto [release, reason] = current().decide_release(device, only_under_pressure, free);
        return std::pair(release, reason);
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("peek_stage", [](std::uint64_t stage) {
    return as_tuples(current().peek_stage(static_cast<StageId>(stage)));
  });
  module.def("end_stage", [](std::uint64_t stage) {
    return as_tuples(current().end_stage(static_cast<StageId>(stage)));
  });
  module.def("mark_step", [] {
    current().tracker().mark_step();
    cpython::inspect_after_step({});
  });
  module.def("read", [](std::string_view device) {
    const Reading reading = current().read(device);
    return std::tuple(reading.allocated, reading.reserved, reading.active, reading.total,
                      reading.retries, reading.ooms);
  });
  module.def(
      "read_free", [](std::string_view device) { return current().read_free(device); },
      WithoutGil());
  module.def("set_metadata",
             [](std::string_view device, std::string_view key, std::string_view value) {
               current().set_metadata(device, key, value);
             });
}

void bind_counters(nb::module_& module) {
  module.def("change_mark", [] { return current().tracker().change_mark(); });
  module.def("take_counters_are_due", [] { return current().tracker().take_counters_are_due(); });
  module.def("use_counters", [](std::string_view device) { current().use_counters(device); });
  module.def("peak_counter_was_reset",
             [](std::string_view device) { current().peak_counter_was_reset(device); });
  module.def(
      "take_counters",
      [](std::string_view device, std::uint64_t mark, Bytes allocated, Bytes reserved,
         std::optional<Bytes> peak_allocated, std::optional<Bytes> peak_reserved,
         std::uint64_t retries, std::uint64_t ooms) {
        const Level peak{peak_allocated.value_or(allocated), peak_reserved.value_or(reserved)};
        return current().take_counters(device, {{allocated, reserved}, peak, retries, ooms}, mark);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
      nb::arg());
}

void bind_recording(nb::module_& module) {
  module.def("record_in", &monitor::record_in, WithoutGil());
  module.def("record_in_claimed", &monitor::record_in_claimed, WithoutGil());
  module.def(
      "freeze_recordings",
      [] {
        current().recordings().freeze();
        current().recordings().flush();
      },
      WithoutGil());
  module.def("join_recording", [](const fs::path& folder) { current().recordings().join(folder); });
  module.def(
      "stop_recording",
      [](const fs::path& folder, const recorder::MetadataList& metadata) {
        current().recordings().stop(folder, metadata);
      },
      WithoutGil());
  module.def("metadata_of_error",
             [](const std::vector<std::pair<std::vector<std::string>, std::string>>& errors) {
               std::vector<ErrorText> chain;
               chain.reserve(errors.size());
               for (const auto& [types, message] : errors) chain.push_back({types, message});
               return metadata_of_error(chain);
             });
  module.def("warn_once", [](std::string_view topic, std::string_view message) {
    system::warn_once(topic, message);
  });
  module.def("watch_drivers", [] { current().observe(probes::GpuStarted{}); });
  module.def("start_monitor", [] { current(); });
  module.def("interpreter_is_exiting", &monitor::interpreter_is_exiting, WithoutGil());
}

}  // namespace

void bind_monitor(nb::module_& module) {
  bind_measuring(module);
  bind_counters(module);
  bind_recording(module);
}

}  // namespace memgauge::bindings
