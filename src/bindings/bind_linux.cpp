#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/parts.hpp"
#include "cpython/operator_layer.hpp"
#include "monitor/fit_hooks.hpp"
#include "monitor/process.hpp"
#include "probes/cuda_allocator.hpp"
#include "simulate/replay.hpp"
#include "supervisor/supervisor.hpp"
#include "supervisor/trial.hpp"
#include "supervisor/watchdog.hpp"

namespace memgauge::bindings {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;

/// Arguments and the environment are bytes, which need not be UTF-8.
std::vector<std::string> as_strings(const std::vector<nb::bytes>& items) {
  std::vector<std::string> strings;
  strings.reserve(items.size());
  for (const nb::bytes& item : items) strings.emplace_back(item.c_str(), item.size());
  return strings;
}

/// The allocator of the PyTorch that this process has loaded and initialised.
class TorchAllocator : public simulate::Allocator {
 public:
  void* allocate(std::uint64_t size, std::uint64_t stream) override {
    try {
      return calls_.allocate(size, stream);
    } catch (const std::exception& error) {
      if (std::string_view(error.what()).find("out of memory") == std::string_view::npos) throw;
      return nullptr;
    }
  }

  void free(void* block) override { calls_.free(block); }
  void empty_cache() override { calls_.empty_cache(); }

 private:
  probes::AllocatorCalls calls_;
};

void bind_operator_layer(nb::module_& module) {
  using cpython::OperatorLayer;
  nb::class_<OperatorLayer>(module, "OperatorLayer")
      .def_static("start", &OperatorLayer::start, nb::rv_policy::reference)
      .def(
          "dispatch",
          [](OperatorLayer& layer, nb::handle mode, nb::handle overload, nb::handle types,
             const nb::tuple& args, const std::optional<nb::dict>& kwargs) {
            return layer.dispatch(mode, overload, types, args, kwargs ? *kwargs : nb::dict());
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("args") = nb::tuple(),
          nb::arg("kwargs") = nb::none())
      .def("add_weights_file", &OperatorLayer::add_weights_file)
      .def("is_known", &OperatorLayer::is_known)
      .def("check_gradients", [](OperatorLayer& layer, nb::handle optimizer, nb::handle /*args*/,
                                 nb::handle /*kwargs*/) { layer.check_gradients(optimizer); });
  nb::class_<cpython::OperatorLog>(module, "OperatorLog")
      .def(nb::init<nb::handle>())
      .def(
          "dispatch",
          [](cpython::OperatorLog& log, nb::handle /*mode*/, nb::handle overload, nb::handle types,
             const nb::tuple& args, const std::optional<nb::dict>& given) {
            const nb::dict kwargs = given ? *given : nb::dict();
            // Unlike the overload itself, `_op` adds no Python frame.
            return log.dispatch(overload, types, args, kwargs,
                                [&] { return overload.attr("_op")(*args, **kwargs); });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("args") = nb::tuple(),
          nb::arg("kwargs") = nb::none());
  module.def("hide_dispatch_mode", probes::hide_dispatch_mode);
  module.def("value_budget", values::budget_from_environment);
}

}  // namespace

void bind_platform(nb::module_& module) {
  bind_operator_layer(module);
  module.attr("is_portable") = false;
  module.def("supervise",
             [](const std::vector<nb::bytes>& arguments, const std::vector<nb::bytes>& environment,
                const std::filesystem::path& folder) {
               const std::vector<std::string> words = as_strings(arguments);
               const std::vector<std::string> variables = as_strings(environment);
               const nb::gil_scoped_release for_the_metrics_server;
               const ExitStatus status = supervisor::supervise(words, variables, folder);
               return std::pair(status.code, status.signal);
             });
  module.def("run_unrecorded", [](const std::vector<nb::bytes>& arguments,
                                  const std::vector<nb::bytes>& environment) {
    const ExitStatus status =
        supervisor::run_unrecorded(as_strings(arguments), as_strings(environment));
    return std::pair(status.code, status.signal);
  });
  module.attr("scratch_variable") = supervisor::scratch_variable;
  nb::class_<supervisor::Watchdog>(module, "Watchdog")
      .def(nb::init<const fs::path&>())
      .def("dismiss", &supervisor::Watchdog::dismiss);
  module.def("run_trial", [](const std::vector<nb::bytes>& arguments,
                             const std::vector<nb::bytes>& environment, const fs::path& folder,
                             std::tuple<double, std::uint64_t, double> limits, int output,
                             int errors,
                             const decltype(supervisor::TrialCallbacks::on_progress)& on_progress,
                             const decltype(supervisor::TrialCallbacks::start)& start,
                             const decltype(supervisor::TrialCallbacks::spared)& spared) {
    const auto [seconds, steps, seconds_to_begin] = limits;
    const ExitStatus status = supervisor::run_trial(as_strings(arguments), as_strings(environment),
                                                    folder, {seconds, steps, seconds_to_begin},
                                                    output, errors, {on_progress, start, spared});
    return status.stopped ? status.signal : std::nullopt;
  });
  module.def("stop_for_missing_gpu", &monitor::stop_for_missing_gpu);
  module.def("set_forks_new_programs", &monitor::set_forks_new_programs);
  module.def("is_users_file", [](const fs::path& file) {
    return monitor::current().inspections().is_users_file(file.string());
  });
  module.def("available_memory", &supervisor::available_memory);
  module.def("end_with_parent", &supervisor::end_with_parent);
  module.def("replay",
             [](const fs::path& recording, const std::string& device, bool rebuilds_layout) {
               TorchAllocator allocator;
               const simulate::Replayed result =
                   simulate::replay(recording, device, allocator, rebuilds_layout);
               return std::tuple(result.passed_the_rest, result.last_failed_again,
                                 result.failed_again, result.fail_step, result.starts_empty);
             });
}

}  // namespace memgauge::bindings
