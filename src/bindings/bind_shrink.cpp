#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/parts.hpp"
#include "model/kinds.hpp"
#include "simulate/shrink.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
using simulate::PeakCause;
using simulate::PeakContents;
using simulate::Planner;

void bind_peak(nb::module_& module) {
  using Line = std::pair<std::string, std::uint32_t>;
  nb::class_<PeakCause::Deletion>(module, "Deletion")
      .def_ro("variable", &PeakCause::Deletion::variable)
      .def_ro("last_use", &PeakCause::Deletion::last_use)
      .def_prop_ro("assigned", [](const PeakCause::Deletion& each) {
        return Line(each.assigned.file, each.assigned.line);
      });
  nb::class_<PeakCause>(module, "PeakCause")
      .def_prop_ro("cause",
                   [](const PeakCause& each) {
                     return cause_names.at(static_cast<std::size_t>(each.cause));
                   })
      .def_prop_ro("where",
                   [](const PeakCause& each) {
                     return each.where ? std::optional(Line(each.where->file, each.where->line))
                                       : std::nullopt;
                   })
      .def_ro("deletions", &PeakCause::deletions)
      .def_ro("is_garbage", &PeakCause::is_garbage)
      .def_ro("piles_up", &PeakCause::piles_up);
  nb::class_<PeakContents>(module, "PeakContents")
      .def_ro("allocated", &PeakContents::allocated)
      .def_ro("reserved", &PeakContents::reserved)
      .def_ro("causes", &PeakContents::causes);
}

void bind_planner(nb::module_& module) {
  nb::enum_<simulate::Remedy> remedies(module, "Remedy");
  for (std::size_t i = 0; i < simulate::remedy_names.size(); ++i)
    remedies.value(std::string(simulate::remedy_names.at(i)).c_str(),
                   static_cast<simulate::Remedy>(i));
  nb::enum_<Planner::Run>(module, "Run")
      .value("unlimited", Planner::Run::unlimited)
      .value("limited", Planner::Run::limited)
      .value("full", Planner::Run::full);
  nb::class_<Planner::Job>(module, "Job")
      .def_ro("peak", &Planner::Job::peak)
      .def_ro("capacity", &Planner::Job::capacity)
      .def_ro("fits", &Planner::Job::fits)
      .def_ro("leaks", &Planner::Job::leaks);
  nb::class_<Planner::Trial>(module, "PlannedTrial")
      .def_ro("changes", &Planner::Trial::changes)
      .def_ro("run", &Planner::Trial::run)
      .def("__eq__", [](const Planner::Trial& a, const Planner::Trial& b) { return a == b; });
  nb::class_<Planner::Result>(module, "TrialResult")
      .def_ro("peak", &Planner::Result::peak)
      .def_ro("fits", &Planner::Result::fits)
      .def_ro("is_confirmed", &Planner::Result::is_confirmed);
  nb::class_<Planner>(module, "Planner")
      .def(nb::init<Planner::Job, std::map<simulate::Remedy, std::vector<int>>>())
      .def("next", &Planner::next)
      .def("record", &Planner::record, nb::arg(), nb::arg().none())
      .def("why_skipped", &Planner::why_skipped)
      .def("singles", &Planner::singles)
      .def("plan", &Planner::plan)
      .def("plan_with_room", &Planner::plan_with_room)
      .def("smallest", &Planner::smallest)
      .def("result_of", &Planner::result_of, nb::rv_policy::copy)
      .def("saves_memory", &Planner::saves_memory);
}

}  // namespace

void bind_shrink(nb::module_& module) {
  bind_peak(module);
  bind_planner(module);
  nb::class_<simulate::TrialLength>(module, "TrialLength")
      .def_ro("steps", &simulate::TrialLength::steps)
      .def_ro("seconds", &simulate::TrialLength::seconds);
  module.def("trial_length", &simulate::trial_length);
  module.def("had_room_enough", &simulate::had_room_enough);
  module.def("describe_job", &simulate::describe_job);
  module.def("obstacle_to_comparing", &simulate::obstacle_to_comparing);
  module.def("peak_if_fitting", &simulate::peak_if_fitting);
  module.def("most_trials_at_once", &simulate::most_trials_at_once);
  module.def("smallest_gpu_for", &simulate::smallest_gpu_for);
  module.def("options_to_shrink", &simulate::options_to_shrink);
}

}  // namespace memgauge::bindings
