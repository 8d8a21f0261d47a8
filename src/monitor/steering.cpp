#include "monitor/steering.hpp"

#include <algorithm>
#include <array>

#include "model/code_map.hpp"
#include "model/metadata.hpp"
#include "monitor/fit_hooks.hpp"
#include "monitor/process.hpp"

namespace memgauge::monitor {
namespace {

using tracking::FrameText;
using tracking::StackTable;

/// Rounds of a loop, with no step in between, after which it is taken to be endless.
constexpr std::uint64_t most_loop_rounds = 1000;
/// Bounds the tables, and the recording, when code is generated without end.
constexpr std::size_t most_stacks = 10'000;
/// Models often have a few unused parameters, such as BERT's pooler.
constexpr std::uint64_t least_missing_percent = 1;

/// These print, count or pass on a program's values, and decide nothing for it. The file in
/// `nn` is `SyncBatchNorm`, which looks for ranks that have no samples.
bool only_reports(const SourceFile& file) {
  constexpr std::array paths{"torch/_tensor_str.py", "torch/distributed/",
                             "torch/amp/",           "torch/_inductor/",
                             "torch/_dynamo/",       "torch/nn/modules/_functions.py",
                             "torchmetrics/"};
  return !file.is_users() && std::ranges::any_of(paths, [&file](const char* path) {
    return file.import_path.starts_with(path);
  });
}

/// A value that was returned belongs to the line that called for it.
std::span<const FrameText> frames_to_show(std::span<const FrameText> read,
                                          std::span<const FrameText> use) {
  if (use.empty() || use.size() >= read.size()) return read;
  const auto callers = read.last(use.size());
  const bool is_caller = std::ranges::equal(callers, use, [](const auto& one, const auto& other) {
    return one.file == other.file && one.function == other.function;
  });
  return is_caller ? callers : read;
}

std::string key_for(const InventedRead& read) {
  const std::vector<FrameText> use = StackTable::describe();
  const std::string folders = current().metadata("", metadata::code_folders).value_or("");
  for (const FrameText& frame : use) {
    const SourceFile file = CodeMap(folders).find(frame.file);
    if (only_reports(file)) return "";
    if (!file.is_torch) break;
  }
  return std::string(metadata::value_read_prefix) + lines_of(frames_to_show(read.frames, use));
}

}  // namespace

InventedReadPtr Steering::read_here(bool is_over_budget) {
  const std::uint64_t stack = StackTable::fingerprint();
  if (stack == 0) return nullptr;
  if (reads_.size() >= most_stacks) reads_.clear();
  InventedReadPtr& read = reads_[mix(stack, is_over_budget ? 1 : 0)];
  if (!read)
    read = std::make_shared<InventedRead>(InventedRead{StackTable::describe(), is_over_budget});
  return read;
}

void Steering::note(const InventedReadPtr& read, Steered what) {
  if (keys_.size() >= most_stacks) keys_.clear();
  const auto [found, is_new] =
      keys_.try_emplace(mix(StackTable::fingerprint(), address_of(read.get())));
  if (is_new) found->second = key_for(*read);
  const std::string& key = found->second;
  if (key.empty()) return;
  has_steered_forward_ |= is_in_forward_;
  set_last(key.substr(metadata::value_read_prefix.size()));
  if (read->is_over_budget) note_over_budget();
  // One of several masks, such as an expert's, may well select nothing. It is no collapse unless
  // the line never selects anything.
  const auto earlier = written_.find(key);
  const std::string_view said = earlier == written_.end() ? "" : std::string_view(earlier->second);
  if (said == metadata::steered_size || (what == Steered::branch && !said.empty())) return;
  constexpr std::array words{metadata::steered_branch, metadata::steered_size,
                             metadata::steered_to_nothing};
  set_once(key, std::string(words.at(index_of(what))));
}

void Steering::note_loop(InventedRead& read, bool goes_on) {
  read.loop_rounds = goes_on ? read.loop_rounds + 1 : 0;
  if (read.loop_rounds == 1) read.loop_step = current().steps();
  if (read.loop_rounds < most_loop_rounds) return;
  read.loop_rounds = 0;
  if (read.loop_step == current().steps()) stop_in_loop(lines_of(read.frames));
}

void Steering::note_failed_check(const InventedRead& read) { set_last(lines_of(read.frames)); }

void Steering::set_last(const std::string& lines) {
  set_once(metadata::last_steering, lines);
  set_once(metadata::last_steering_step, std::to_string(current().steps()));
}

void Steering::note_exception(const InventedRead& read, std::string_view type) {
  set_once(metadata::last_value_error, lines_of(read.frames));
  set_once(metadata::last_value_error_type, std::string(type));
}

void Steering::note_over_budget() { set_once(metadata::over_value_budget, "1"); }

void Steering::note_parameter(std::uint64_t id, std::uint64_t elements, bool has_gradient) {
  Parameter& parameter = parameters_[id];
  parameter = {elements, parameter.has_had_gradient || has_gradient};
}

void Steering::report_missing_gradients() {
  std::uint64_t all = 0;
  std::uint64_t missing = 0;
  for (const auto& [id, parameter] : parameters_) {
    all += parameter.elements;
    missing += parameter.has_had_gradient ? 0 : parameter.elements;
  }
  const std::uint64_t percent = 100 * missing / std::max(all, std::uint64_t{1});
  set_once(metadata::percent_without_gradient,
           percent >= least_missing_percent ? std::to_string(percent) : "");
}

void Steering::set_once(std::string_view key, const std::string& value) {
  std::string name(key);
  if (written_.size() >= most_stacks && !written_.contains(name)) return;
  std::string& written = written_[std::move(name)];
  if (written == value) return;
  written = value;
  current().set_metadata("", key, value);
}

}  // namespace memgauge::monitor
