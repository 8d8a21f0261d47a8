#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/process_view.hpp"

// All that findings know about particular libraries.
namespace memgauge::analysis {

/// A container of a library's that keeps what the program makes, until the program says otherwise.
struct Registry {
  std::string_view holder;
  /// The functions that add to it.
  std::array<std::string_view, 2> filled_by;
  std::string_view advice;
};

/// May be null.
const Registry* find_registry(std::string_view holder);

/// Something that a library makes and keeps during a forward pass, unless it is told not to.
struct OptionalOutput {
  /// The start of the import path of a frame that makes it, or else a part of its holder's name.
  std::string_view path;
  std::string_view holder;
  std::string_view name;
  std::string_view advice;
};

/// May be null.
const OptionalOutput* find_optional_output(ProcessView& view, StackId stack,
                                           std::string_view holder);

/// `stack` is in a library's loop that generates text, whose cache is meant to grow.
bool generates_text(ProcessView& view, StackId stack);

/// The fix in the words of a library that `stack` runs. Without a cause, it is for a job that is
/// simply too large.
std::optional<std::string> library_advice(ProcessView& view, StackId stack,
                                          std::optional<Cause> cause);

/// `stack` runs a library's function that reads a checkpoint.
bool loads_checkpoint(ProcessView& view, StackId stack);

/// `stack` runs inside some library's activation checkpointing.
bool is_checkpointed(ProcessView& view, StackId stack);

/// `stack` is where a library's evaluation loop collects every batch's results.
bool collects_predictions(ProcessView& view, StackId stack);

}  // namespace memgauge::analysis
