#include "monitor/fit_hooks.hpp"

#include <unistd.h>

#include <csignal>

#include "model/metadata.hpp"
#include "model/text.hpp"
#include "monitor/process.hpp"
#include "probes/virtual_gpu_probe.hpp"
#include "system/system.hpp"
#include "system/trial_protocol.hpp"

namespace memgauge::monitor {
namespace {

std::uint64_t setting(const char* name) {
  return parse_number<std::uint64_t>(system::environment_value(name).value_or("")).value_or(0);
}

[[noreturn]] void stop(std::string_view why, std::string_view detail,
                       const std::string& lines = lines_of(tracking::StackTable::describe())) {
  current().recordings().stop_all({{std::string(metadata::ended), "stopped"},
                                   {std::string(metadata::stopped_by), std::string(why)},
                                   {std::string(metadata::stop_detail), std::string(detail)},
                                   {std::string(metadata::stop_lines), lines}});
  if (const auto supervisor = static_cast<pid_t>(setting(system::trial_supervisor_variable))) {
    ::kill(supervisor, system::trial_stop_signal);
  }
  ::_exit(0);
}

void listen(probes::VirtualGpuEvent notification, const char* name, std::uint64_t number) {
  if (notification == probes::VirtualGpuEvent::missing_call) stop("missing_call", name);
  if (notification == probes::VirtualGpuEvent::missing_device) stop_for_missing_gpu(number);
  if (notification == probes::VirtualGpuEvent::library_guessed) {
    current().set_metadata("", std::string(metadata::guessed_prefix) + name,
                           std::to_string(number));
  }
}

}  // namespace

std::string lines_of(std::span<const tracking::FrameText> frames) {
  std::string lines;
  for (const tracking::FrameText& frame : frames)
    lines += std::to_string(frame.line) + " " + frame.file + "\n";
  return lines;
}

void stop_in_loop(const std::string& lines) {
  if (setting(system::trial_supervisor_variable) != 0) stop("loop", "", lines);
}

void stop_for_missing_gpu(std::uint64_t index) {
  if (setting(system::trial_supervisor_variable) != 0) stop("missing_gpu", std::to_string(index));
}

void attach_fit_hooks() {
  if (setting(system::trial_supervisor_variable) != 0) probes::attach_virtual_gpu_probe(listen);
}

void stop_if_enough_steps() {
  static const std::uint64_t wanted = setting(system::trial_steps_variable);
  if (wanted != 0 && current().steps() >= wanted) stop("steps", "");
}

}  // namespace memgauge::monitor
