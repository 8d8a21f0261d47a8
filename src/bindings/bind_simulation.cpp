#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/parts.hpp"
#include "formats/recording/run_folder.hpp"
#include "memgauge/error.hpp"
#include "simulate/fit.hpp"
#include "simulate/gpu_names.hpp"
#include "simulate/replay_plan.hpp"
#include "simulate/search.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using simulate::Search;

void bind_fit(nb::module_& module) {
  module.def(
      "with_fit",
      [](Report report, const Report* unbounded, std::optional<std::int64_t> largest,
         bool was_refused) {
        simulate::assess_fit(report, unbounded, was_refused);
        report.fit->largest = largest;
        return report;
      },
      nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  module.def("steps_to_measure_need", &simulate::steps_to_measure_need);
  module.def("has_begun_work", &simulate::has_begun_work);
  module.def("describe_progress", &simulate::describe_progress);
  module.def("gpus_asked_for", &simulate::gpus_asked_for);
  module.def("exceeds_any_setting", &simulate::exceeds_any_setting);
  nb::class_<Search>(module, "Search")
      .def(nb::init<std::int64_t, std::int64_t, std::optional<std::uint64_t>>(), nb::arg(),
           nb::arg(), nb::arg().none())
      .def("largest", &Search::largest)
      .def("next",
           [](const Search& search) {
             const auto trial = search.next();
             return trial ? std::optional(
                                std::tuple(trial->value, trial->is_full, search.steps_of(*trial)))
                          : std::nullopt;
           })
      .def("trusts_fork",
           [](const Search& search, std::int64_t value, Report report) {
             simulate::assess_fit(report);
             const auto peak = simulate::fullest_gpu(report);
             return report.fit.value_or(Fit{}).fits && peak && !search.is_repeat(value, *peak);
           })
      .def("record", [](Search& search, std::int64_t value, bool is_full, Report report) {
        simulate::assess_fit(report);
        const Fit fit = report.fit.value_or(Fit{});
        search.record({value, is_full || fit.complete},
                      fit.fits.value_or(false) ? simulate::fullest_gpu(report) : std::nullopt);
      });
}

void bind_replay(nb::module_& module) {
  using simulate::ReplayPlan;
  nb::class_<ReplayPlan>(module, "ReplayPlan")
      .def_prop_ro("recording", [](const ReplayPlan& plan) { return fs::path(plan.recording); })
      .def_ro("device", &ReplayPlan::device)
      .def_ro("usable_capacity", &ReplayPlan::usable_capacity)
      .def_ro("settings", &ReplayPlan::settings)
      .def_ro("ended_in_failure", &ReplayPlan::ended_in_failure)
      .def_ro("peak_reserved", &ReplayPlan::peak_reserved)
      .def("is_cured", &ReplayPlan::is_cured)
      .def("is_reproduced", &ReplayPlan::is_reproduced);
  module.def("plan_replay", &simulate::plan_replay);
  module.def("awaits_replay", &simulate::awaits_replay);
  using Runner = std::function<std::pair<bool, bool>(const std::string&, double)>;
  module.def("find_and_save_cure", [](const ReplayPlan& plan, const Runner& run) {
    const auto outcome_of = [&run](const std::string& settings, double seconds) {
      const auto [is_reproduced, is_cured] = run(settings, seconds);
      return simulate::ReplayOutcome{is_reproduced, is_cured};
    };
    formats::write_replay_result(plan.recording, simulate::find_cure(plan, outcome_of));
  });
}

}  // namespace

void bind_simulation(nb::module_& module) {
  module.def("virtual_gpu_environment", &simulate::virtual_gpu_environment, nb::arg(),
             nb::arg().none(), nb::arg());
  module.def("gpu_names", [] {
    std::vector<std::string_view> names;
    for (const simulate::GpuPreset& preset : simulate::gpu_presets()) names.push_back(preset.key);
    return names;
  });
  module.def("find_gpu", [](std::string_view name) { return simulate::find_gpu(name).key; });
  module.def("mentions_gpu", &simulate::mentions_gpu);
  bind_fit(module);
  bind_replay(module);
}

}  // namespace memgauge::bindings
