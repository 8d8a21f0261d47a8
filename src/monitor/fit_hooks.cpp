#include "monitor/fit_hooks.hpp"

#include <unistd.h>

#include <csignal>
#include <unordered_map>

#include "model/code_map.hpp"
#include "model/metadata.hpp"
#include "model/text.hpp"
#include "monitor/process.hpp"
#include "monitor/python_text.hpp"
#include "monitor/value_reads.hpp"
#include "probes/virtual_gpu_probe.hpp"
#include "sensors/kernel_text.hpp"
#include "system/system.hpp"
#include "system/trial_protocol.hpp"

namespace memgauge::monitor {
namespace {

/// Times that a loop's condition may be read with no step in between.
constexpr std::uint64_t most_loop_reads = 1000;
/// A longer copy is data on its way to a file or a metric.
constexpr std::size_t largest_steering_read = 1U << 16U;

std::uint64_t setting(const char* name) {
  return parse_number<std::uint64_t>(system::environment_value(name).value_or("")).value_or(0);
}

/// In the form of `metadata::exception_lines`.
std::string lines_of(std::span<const tracking::FrameText> frames) {
  std::string lines;
  for (const tracking::FrameText& frame : frames)
    lines += std::to_string(frame.line) + " " + frame.file + "\n";
  return lines;
}

[[noreturn]] void stop(std::string_view why, std::string_view detail) {
  current().recordings().stop_all(
      {{std::string(metadata::ended), "stopped"},
       {std::string(metadata::stopped_by), std::string(why)},
       {std::string(metadata::stop_detail), std::string(detail)},
       {std::string(metadata::stop_lines), lines_of(tracking::StackTable::describe())}});
  if (const auto supervisor = static_cast<pid_t>(setting(system::trial_supervisor_variable))) {
    ::kill(supervisor, system::trial_stop_signal);
  }
  ::_exit(0);
}

/// PyTorch's own reads for printing, scaling, saving and the like steer nothing of the program's.
bool is_housekeeping(const SourceFile& file) {
  if (file.is_torch) {
    return starts_with_any(
        file.import_path,
        {"torch/_tensor_str.py", "torch/amp/", "torch/optim/", "torch/serialization.py",
         "torch/distributed/", "torch/_inductor/", "torch/_dynamo/", "torch/distributions/",
         "torch/nn/parallel/", "torch/utils/tensorboard/"});
  }
  return starts_with_any(file.import_path,
                         {"torchmetrics/", "lightning/pytorch/utilities/",
                          "pytorch_lightning/utilities/", "lightning/fabric/", "safetensors/"});
}

ValueUse judge_here(std::size_t bytes) {
  const std::vector<tracking::FrameText> frames = tracking::StackTable::describe();
  const std::vector<std::string> operators = probes::running_operators();
  const std::string folders = current().metadata("", metadata::code_folders).value_or("");
  bool is_returned = false;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const SourceFile file = CodeMap(folders).find(frames[i].file);
    if (is_housekeeping(file)) break;
    if (file.is_torch) continue;
    const std::string source = sensors::read_text(frames[i].file).value_or("");
    const ValueUse use = judge_read({operators, bytes, source, frames[i].line, is_returned});
    // A comprehension has a frame of its own, on the line that uses its result.
    if (use == ValueUse::harmless && frames[i].function.ends_with("comp>")) continue;
    is_returned = use == ValueUse::returned;
    if (is_returned) continue;
    if (use != ValueUse::harmless) {
      current().set_metadata(
          "", std::string(metadata::value_read_prefix) + lines_of(std::span(frames).subspan(i)),
          use == ValueUse::shape ? "shape" : "branch");
    }
    return use;
  }
  return ValueUse::harmless;
}

void on_read_back(std::size_t bytes) {
  struct Known {
    ValueUse use{};
    std::uint64_t step = 0;
    std::uint64_t reads = 0;
  };
  if (bytes > largest_steering_read) return;
  // Never destroyed: a thread may read from the GPU while it ends.
  static thread_local auto* const known = new std::unordered_map<std::uint64_t, Known>;
  const auto [at, is_new] = known->try_emplace(tracking::StackTable::fingerprint());
  Known& place = at->second;
  if (is_new) place.use = judge_here(bytes);
  if (place.use != ValueUse::loop) return;
  const std::uint64_t step = current().steps();
  place.reads = std::exchange(place.step, step) == step ? place.reads + 1 : 1;
  if (place.reads >= most_loop_reads) stop("loop", "");
}

void listen(probes::VirtualGpuEvent notification, const char* name, std::size_t size) {
  if (notification == probes::VirtualGpuEvent::read_back) on_read_back(size);
  if (notification == probes::VirtualGpuEvent::missing_call) stop("missing_call", name);
  if (notification == probes::VirtualGpuEvent::library_guessed) {
    current().set_metadata("", std::string(metadata::guessed_prefix) + name, "1");
  }
}

}  // namespace

void attach_fit_hooks() {
  if (setting(system::trial_supervisor_variable) != 0) probes::attach_virtual_gpu_probe(listen);
}

void stop_if_enough_steps() {
  static const std::uint64_t wanted = setting(system::trial_steps_variable);
  if (wanted != 0 && current().steps() >= wanted) stop("steps", "");
}

}  // namespace memgauge::monitor
