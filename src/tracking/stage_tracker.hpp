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
#include "tracking/stack_table.hpp"

namespace memgauge::tracking {

struct NamedStage {
  StageId id = StageId::none;
  /// With the names of the stages around it: "train/eval".
  StageNumber path{};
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
  StageNumber stage{};
  Phase phase = Phase::none;
};

/// Named stages, and the phases of training within them. Needs the tracker's lock.
///
/// Backward and optimizer have true edges. Forward has none without a module hook, so it begins
/// at a thread's first allocation inside a module or for a graph. One that builds a graph lasts
/// until the next edge; one that does not, until an allocation outside every module.
class StageTracker {
 public:
  static constexpr std::size_t max_names = 4096;
  static constexpr std::size_t max_open = 1024;

  explicit StageTracker(RecordRing& ring) : ring_(&ring) {}

  /// StageId::none when too many stages are open.
  StageId begin(const std::shared_ptr<ThreadStages>& thread, std::string_view name,
                const KnownStack& stack, const TaskStages& task);
  /// Like a stage, but it names nothing, nests in nothing and ends no phase.
  StageId begin_watch();
  /// Whether the thread's innermost stage is called `name`.
  [[nodiscard]] bool is_inside(const ThreadStages& thread, std::string_view name) const;
  /// From any thread, in any order. False if the stage is not open.
  bool end(StageId stage);

  /// False for a backward pass inside another.
  bool begin_backward(ThreadStages& thread);
  void end_backward(ThreadStages& thread);
  void begin_optimizer(ThreadStages& thread);
  void end_optimizer(ThreadStages& thread);
  void end_forward(ThreadStages& thread);
  void end_thread(ThreadStages& thread);

  StageLabel before_allocation(ThreadStages& thread, const KnownStack& stack,
                               const probes::AutogradState& autograd);
  [[nodiscard]] StageLabel label(const ThreadStages& thread, bool in_backward) const;

  [[nodiscard]] std::uint64_t backward_passes() const { return backward_passes_; }

 private:
  struct Owner {
    std::shared_ptr<ThreadStages> thread;
    StageNumber path{};
  };

  StageNumber path_of(StageNumber parent, std::string_view name);
  void enter(ThreadStages& thread, Phase phase, bool resumed = false);

  RecordRing* ring_;

  std::map<StageId, Owner> open_;
  std::set<StageId> watches_;
  std::size_t open_phases_ = 0;
  /// By StageNumber, and the other way round.
  std::vector<std::string> paths_{""};
  std::map<std::string, StageNumber> numbers_;
  StageNumber backward_stage_{};
  std::uint64_t backward_passes_ = 0;
};

}  // namespace memgauge::tracking
