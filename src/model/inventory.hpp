#pragma once

#include <cstdint>
#include <vector>

#include "model/ids.hpp"

namespace memgauge::event {

/// What keeps a block alive. The numbers are stored in recordings.
enum class Retention : std::uint8_t {
  unknown,
  /// A variable that the program may still read, or an autograd graph that it leads to.
  in_use,
  /// Only variables that the program will not read again before it assigns them.
  unused_variable,
  /// Only the traceback of an exception that has been caught.
  exception,
  /// Nothing but a reference cycle.
  garbage,
  /// Only a notebook's variables that the running cell does not read.
  other_cells,
  /// Only the values of earlier cells, which IPython keeps as `Out[7]` and `_`.
  cell_output,
  /// Only the traceback that the interpreter keeps of the last error.
  last_traceback
};

/// Live blocks that are alike in all of this.
struct TensorGroup {
  SiteId site{};
  /// Of each block.
  std::uint64_t requested = 0;
  /// In which they were allocated.
  std::uint32_t round = 0;
  /// A `TensorType`.
  TextId type{};
  TextId made_by{};
  /// If that operator broadcast its inputs: their `TensorType`s.
  TextId left{};
  TextId right{};
  /// An operator whose backward pass needs them.
  TextId saved_for{};
  Retention retention{};
  TextId holder{};
  /// One frame: the line that assigned the variable, handles the exception or closes the cycle.
  StackId kept_at{};
  /// For an unused variable: the line that last read it.
  std::uint32_t last_read = 0;
  /// These two are about the site's module.
  bool in_eval_mode = false;
  bool asks_for_checkpointing = false;
  /// Parameters that require gradients, and are in no optimizer.
  bool is_untrained = false;
  std::uint64_t count = 0;

  auto operator<=>(const TensorGroup&) const = default;
};

/// A tensor that the running code has at hand.
struct Operand {
  TextId name{};
  TextId type{};
  /// The running statement reads it.
  bool is_read = false;
};

/// What a look at the program's objects found, just after a failed request or as a peak came again.
struct Inventory {
  bool at_failure = false;
  bool has_optimizer = false;
  /// The rest of the running loop's body calls something like `backward`.
  bool backward_follows = false;
  /// Single frames: the lines that seem to make the optimizer and to call `eval()`.
  StackId optimizer_line{};
  StackId eval_line{};
  std::uint32_t round = 0;
  std::vector<TensorGroup> groups;
  std::vector<Operand> operands;
};

}  // namespace memgauge::event
