#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "model/loop_finder.hpp"
#include "probes/autograd_probe.hpp"
#include "recorder/event_stream.hpp"
#include "recorder/stack_table.hpp"

namespace memgauge::recorder {

struct NamedStage {
  StageId id = StageId::none;
  /// With the names of the stages around it: "train/eval".
  TextId path = TextId::none;
  /// Begun by a task that says which stages are its own.
  bool of_task = false;
};

/// The open stages of the asynchronous task that is running, if its language has such tasks.
using TaskStages = std::optional<std::vector<StageId>>;

/// The stages and the phase that one thread is in.
struct ThreadStages {
  std::vector<NamedStage> named;
  Phase phase = Phase::none;
  /// `id` is none when a named stage already stands for the phase.
  NamedStage phase_stage;
  /// The named stage in which the phase began.
  StageId phase_parent = StageId::none;
  /// An optimizer's closure is running its own forward and backward.
  bool optimizer_interrupted = false;
  int backward_depth = 0;
  /// Autograd's node count when the phase last changed.
  std::uint64_t nodes_created = 0;
  bool forward_builds_graph = false;
  /// Autograd's node count at the last allocation.
  std::uint64_t nodes_logged = 0;
  LoopFinder loops;
};

/// Where in the run an allocation happens.
struct StageLabel {
  TextId stage = TextId::none;
  Phase phase = Phase::none;
};

/// Named stages, and the phases of training within them. Needs the event stream's lock.
///
/// Backward and optimizer have true edges. Forward has none without a module hook, so it begins
/// at a thread's first allocation inside a module or for a graph. One that builds a graph lasts
/// until the next edge; one that does not, until an allocation outside every module.
class StageTracker {
 public:
  static constexpr std::size_t max_names = 4096;
  static constexpr std::size_t max_open = 1024;

  explicit StageTracker(EventStream& events) : events_(&events) {}

  /// StageId::none when too many stages are open.
  StageId begin(const std::shared_ptr<ThreadStages>& thread, std::string_view name,
                const KnownStack& stack, const TaskStages& task);
  /// Like a stage, but it names nothing, nests in nothing and ends no phase.
  StageId begin_watch();
  /// Whether the thread's innermost stage is called `name`.
  [[nodiscard]] bool is_inside(const ThreadStages& thread, std::string_view name) const;
  /// From any thread, in any order. False if the stage is not open.
  bool end(StageId stage);

  void begin_backward(ThreadStages& thread, StackId stack);
  void end_backward(ThreadStages& thread);
  void begin_optimizer(ThreadStages& thread);
  void end_optimizer(ThreadStages& thread);
  void end_forward(ThreadStages& thread);
  void end_thread(ThreadStages& thread);

  StageLabel before_allocation(ThreadStages& thread, const KnownStack& stack,
                               const probes::AutogradState& autograd);
  [[nodiscard]] StageLabel label(const ThreadStages& thread, bool in_backward) const;

  /// The stack of the latest `backward()` call, on whose behalf autograd's threads allocate.
  [[nodiscard]] StackId backward_stack() const { return backward_stack_; }
  [[nodiscard]] std::uint64_t backward_passes() const { return backward_passes_; }

 private:
  struct Owner {
    std::shared_ptr<ThreadStages> thread;
    TextId path = TextId::none;
  };

  TextId path_of(TextId parent, std::string_view name);
  void enter(ThreadStages& thread, Phase phase, bool resumed = false);

  EventStream* events_;

  std::map<StageId, Owner> open_;
  std::set<StageId> watches_;
  std::set<TextId> paths_;
  StackId backward_stack_ = StackId::none;
  TextId backward_stage_ = TextId::none;
  std::uint64_t backward_passes_ = 0;
};

}  // namespace memgauge::recorder
