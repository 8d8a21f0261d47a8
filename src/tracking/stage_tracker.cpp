#include "tracking/stage_tracker.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

namespace memgauge::tracking {
namespace {

constexpr std::array<std::string_view, 4> phase_names{"", "forward", "backward", "optimizer"};
constexpr std::size_t max_path_length = 1024;

/// Counts on across a fork, so that a child cannot mistake its parent's stage for its own.
StageId next_stage_id() {
  static std::atomic<std::uint64_t> last{0};
  return static_cast<StageId>(++last);
}

NamedStage innermost(const ThreadStages& thread) {
  return thread.named.empty() ? NamedStage{} : thread.named.back();
}

}  // namespace

StageNumber StageTracker::path_of(StageNumber parent, std::string_view name) {
  std::string path = paths_[index_of(parent)];
  if (!path.empty()) path += '/';
  path += name;
  if (path.size() > max_path_length) path.resize(max_path_length);
  if (const auto known = numbers_.find(path); known != numbers_.end()) return known->second;
  const bool is_overflow = numbers_.size() >= max_names;
  if (paths_.size() <= max_names + 1) {
    const std::string shown = is_overflow ? "(other)" : path;
    ring_->push(NewStage{shown, static_cast<StageNumber>(paths_.size()), is_overflow});
    paths_.push_back(shown);
  }
  const auto number = static_cast<StageNumber>(paths_.size() - 1);
  if (!is_overflow) numbers_[path] = number;
  return number;
}

StageId StageTracker::begin(const std::shared_ptr<ThreadStages>& thread, std::string_view name,
                            const KnownStack& stack, const TaskStages& task) {
  if (open_.size() + watches_.size() >= max_open) return StageId::none;
  if (!stack.in_module()) end_forward(*thread);
  if (thread->phase == Phase::optimizer && stack.optimizer_depth == 0) end_optimizer(*thread);
  StageNumber parent{};
  for (const NamedStage& open : thread->named) {
    // Tasks take turns on one thread, and do not nest in each other's stages.
    if (!task || !open.of_task || std::ranges::count(*task, open.id) > 0) parent = open.path;
  }
  const NamedStage stage{next_stage_id(), path_of(parent, name), task.has_value()};
  thread->named.push_back(stage);
  open_[stage.id] = {thread, stage.path};
  ring_->push(StageEntry{stage.id, stage.path});
  return stage.id;
}

StageId StageTracker::begin_watch() {
  if (open_.size() + watches_.size() >= max_open) return StageId::none;
  const StageId watch = *watches_.insert(next_stage_id()).first;
  ring_->push(StageEntry{watch});
  return watch;
}

bool StageTracker::is_inside(const ThreadStages& thread, std::string_view name) const {
  const std::string_view path = paths_[index_of(innermost(thread).path)];
  return path.substr(path.rfind('/') + 1) == name;
}

bool StageTracker::end(StageId stage) {
  if (watches_.erase(stage) > 0) {
    ring_->push(event::StageEnd{stage});
    return true;
  }
  const auto owner = open_.extract(stage);
  if (owner.empty()) return false;
  ThreadStages& thread = *owner.mapped().thread;
  if (thread.phase != Phase::none && thread.phase_parent == stage) enter(thread, Phase::none);
  std::erase_if(thread.named, [stage](const NamedStage& named) { return named.id == stage; });
  ring_->push(event::StageEnd{stage});
  return true;
}

[[gnu::noinline]] void StageTracker::enter(ThreadStages& thread, Phase phase, bool resumed) {
  if (thread.phase_stage.id != StageId::none) {
    ring_->push(event::StageEnd{thread.phase_stage.id});
    --open_phases_;
  }
  const NamedStage parent = innermost(thread);
  thread.phase = phase;
  thread.phase_stage = {StageId::none, parent.path};
  thread.phase_parent = parent.id;
  thread.nodes_created = probes::autograd_state().nodes_created;
  thread.forward_builds_graph = false;
  if (phase == Phase::none || open_.size() + watches_.size() + open_phases_ >= max_open) return;

  const std::string_view name = phase_names.at(index_of(phase));
  if (is_inside(thread, name)) return;
  thread.phase_stage = {next_stage_id(), path_of(parent.path, name)};
  ++open_phases_;
  ring_->push(StageEntry{thread.phase_stage.id, thread.phase_stage.path, true, resumed});
}

bool StageTracker::begin_backward(ThreadStages& thread) {
  // Reentrant checkpointing runs a backward inside the backward.
  if (thread.backward_depth++ > 0 || probes::autograd_state().in_backward) return false;
  enter(thread, Phase::backward);
  backward_stage_ = thread.phase_stage.path;
  ++backward_passes_;
  return true;
}

void StageTracker::end_backward(ThreadStages& thread) {
  if (thread.backward_depth > 0) --thread.backward_depth;
  if (thread.backward_depth > 0 || thread.phase != Phase::backward) return;
  enter(thread, thread.optimizer_interrupted ? Phase::optimizer : Phase::none, /*resumed=*/true);
}

void StageTracker::begin_optimizer(ThreadStages& thread) {
  if (thread.backward_depth > 0 || probes::autograd_state().in_backward) return;
  thread.optimizer_interrupted = false;
  enter(thread, Phase::optimizer);
}

void StageTracker::end_optimizer(ThreadStages& thread) {
  thread.optimizer_interrupted = false;
  if (thread.phase != Phase::backward) enter(thread, Phase::none);
}

void StageTracker::end_forward(ThreadStages& thread) {
  if (thread.phase == Phase::forward || thread.phase == Phase::none) enter(thread, Phase::none);
}

void StageTracker::end_thread(ThreadStages& thread) { enter(thread, Phase::none); }

StageLabel StageTracker::before_allocation(ThreadStages& thread, const KnownStack& stack,
                                           const probes::AutogradState& autograd) {
  if (autograd.in_backward || thread.phase == Phase::backward) {
    return label(thread, autograd.in_backward);
  }
  // A step that raised never reached its closing hook.
  if (stack.optimizer_depth == 0) {
    if (thread.phase == Phase::optimizer) enter(thread, Phase::none);
    thread.optimizer_interrupted = false;
  }
  const bool builds_graph = autograd.nodes_created != thread.nodes_created;
  if (thread.phase != Phase::forward && (stack.in_module() || builds_graph)) {
    thread.optimizer_interrupted = stack.optimizer_depth > 0;
    enter(thread, Phase::forward);
  }
  thread.forward_builds_graph |= builds_graph;
  if (thread.phase == Phase::forward && !stack.in_module() && !thread.forward_builds_graph) {
    enter(thread, thread.optimizer_interrupted ? Phase::optimizer : Phase::none, /*resumed=*/true);
  }
  return label(thread, false);
}

StageLabel StageTracker::label(const ThreadStages& thread, bool in_backward) const {
  const NamedStage named = innermost(thread);
  if (thread.phase != Phase::none) {
    return {thread.phase_parent == named.id ? thread.phase_stage.path : named.path, thread.phase};
  }
  if (in_backward) return {backward_stage_, Phase::backward};
  // A helper thread works for whatever stage began last.
  if (thread.named.empty() && !open_.empty()) return {open_.rbegin()->second.path, Phase::none};
  return {named.path, Phase::none};
}

}  // namespace memgauge::tracking
