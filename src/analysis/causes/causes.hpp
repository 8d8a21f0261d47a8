#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/live_memory.hpp"

// Rules that say why memory is taken, from what was live. docs/causes.md explains them.
namespace memgauge::analysis {

struct Explanation {
  Cause cause{};
  /// At a failure, this includes the request if the cause made it.
  std::uint64_t bytes = 0;
  std::string summary{};
  std::string advice{};
  /// The line to change.
  std::optional<SourceLine> where{};
  std::optional<std::string> holder{};
  std::optional<std::string> why{};
  std::vector<LiveGroup> groups{};
  /// A loop collects it.
  bool piles_up = false;
  /// A notebook has kept it, so `where` is only the line that made it.
  bool is_from_other_cells = false;

  void add(const LiveGroup& group) {
    groups.push_back(group);
    bytes += group.bytes;
  }
  /// The job does not need this memory. Otherwise one operation needs it, and could do with less.
  [[nodiscard]] bool is_unneeded() const;
};

/// Every cause that takes some memory, largest first. Some may name the same blocks.
std::vector<Explanation> find_causes(ProcessView& view, const LiveMemory& live);

/// Gives the finding its cause, summary, line and fix, and adds the evidence.
void apply_explanation(ProcessView& view, const LiveMemory& live, const Explanation& explanation,
                       Finding& finding);

struct UnusedVariable {
  std::string_view name;
  StackId assigned_at{};
  /// A line of the same function.
  std::uint32_t last_use = 0;
};

/// The variables that are not read again and hold a tenth or more of what was found.
std::vector<UnusedVariable> unused_variables(const ProcessView& view, const Explanation& found);

// The rules. Each gives zero bytes if it does not apply.
Explanation explain_graph_without_backward(ProcessView& view, const LiveMemory& live);
Explanation explain_untrained_gradients(ProcessView& view, const LiveMemory& live);
Explanation explain_checkpointing_off(ProcessView& view, const LiveMemory& live);
Explanation explain_exception(ProcessView& view, const LiveMemory& live);
Explanation explain_last_traceback(ProcessView& view, const LiveMemory& live);
Explanation explain_cell_outputs(ProcessView& view, const LiveMemory& live);
Explanation explain_other_cells(ProcessView& view, const LiveMemory& live);
Explanation explain_earlier_model(ProcessView& view, const LiveMemory& live);
Explanation explain_checkpoint_copy(ProcessView& view, const LiveMemory& live);
Explanation explain_hooks(ProcessView& view, const LiveMemory& live);
Explanation explain_optional_outputs(ProcessView& view, const LiveMemory& live);
Explanation explain_applied_gradients(ProcessView& view, const LiveMemory& live);
/// It leaves out the groups that `others` have.
Explanation explain_kept_after_use(ProcessView& view, const LiveMemory& live,
                                   const std::vector<Explanation>& others);
Explanation explain_optimizer_temporaries(ProcessView& view, const LiveMemory& live);
Explanation explain_logits(ProcessView& view, const LiveMemory& live);
Explanation explain_attention_matrix(ProcessView& view, const LiveMemory& live);
Explanation explain_broadcast(ProcessView& view, const LiveMemory& live);

// What the rules share.

/// The user's line that made most of the groups' bytes.
std::optional<SourceLine> main_line_of(ProcessView& view, const std::vector<LiveGroup>& groups);

/// The group whose holder has the most bytes. There must be one.
const LiveGroup& with_main_holder(const std::vector<LiveGroup>& groups);

/// The stack from which the outermost module was called. None outside every module.
StackId model_call_of(const ProcessView& view, StackId stack);

/// The failed request, as if it were a block.
LiveGroup request_of(const LiveMemory& live);

/// The types of the tensors that the running code had at hand.
std::vector<TensorType> operand_types(const ProcessView& view, const LiveMemory& live);

/// Whether so many elements take `requested` bytes, at 2, 4 or 8 bytes each.
bool holds_floats(std::uint64_t requested, std::uint64_t elements);

}  // namespace memgauge::analysis
