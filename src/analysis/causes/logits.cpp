#include <algorithm>

#include "analysis/causes/causes.hpp"
#include "analysis/library_options.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// A hidden layer is seldom as wide as the first, and a loss over fewer classes is small.
constexpr std::uint64_t smallest_vocabulary = 8000;
constexpr std::uint64_t fewest_classes = 1000;

/// The rows of the largest embedding, or zero.
std::uint64_t find_vocabulary(const ProcessView& view, const LiveMemory& live) {
  std::uint64_t rows = 0;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter || !group.type || group.type->shape.size() != 2) continue;
    if (view.catalog()[group.site.module].find("Embedding") != std::string::npos)
      rows = std::max(rows, group.type->shape.front());
  }
  return rows >= smallest_vocabulary ? rows : 0;
}

/// The largest tensor that has a score for each word or class.
std::optional<TensorType> find_logits(const ProcessView& view, const LiveMemory& live) {
  const std::uint64_t vocabulary = find_vocabulary(view, live);
  std::optional<TensorType> largest;
  const auto consider = [&](const TensorType& type, bool is_in_loss) {
    const std::uint64_t width = type.from_end(0);
    const bool has_scores =
        width == vocabulary || (is_in_loss && width >= fewest_classes && type.shape.size() <= 3);
    if (has_scores && type.shape.size() > 1 && width != type.from_end(1) &&
        (!largest || type.elements() > largest->elements()))
      largest = type;
  };
  for (const LiveGroup& group : live.groups) {
    if (group.type && !group.is_models()) consider(*group.type, group.made_by == "log_softmax");
  }
  for (const TensorType& operand : operand_types(view, live)) {
    // The last layer may have failed to make the first of them.
    const bool is_head = vocabulary > 0 && operand.shape.size() == 2 &&
                         operand.shape.front() == vocabulary && live.site.phase == Phase::forward &&
                         live.request % (2 * vocabulary) == 0;
    if (!is_head) {
      consider(operand, false);
    } else if (const std::uint64_t size = operand.dtype == "float32" ? 4 : 2;
               live.request >= size * vocabulary) {
      consider({operand.dtype, {live.request / size / vocabulary, vocabulary}}, false);
    }
  }
  return largest;
}

Explanation explain_collected(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::logits};
  for (const LiveGroup& group : live.groups) {
    if (collects_predictions(view, group.site.stack)) found.add(group);
  }
  if (live.request > 0 && collects_predictions(view, live.site.stack)) found.add(request_of(live));
  found.piles_up = true;
  found.summary = "evaluation collects every batch's logits on the GPU, which needs " +
                  format_size(found.bytes) + (live.request > 0 ? " so far" : "");
  found.advice = "keep only what the metrics need of them, on the CPU";
  return found;
}

}  // namespace

Explanation explain_logits(ProcessView& view, const LiveMemory& live) {
  if (Explanation collected = explain_collected(view, live); collected.bytes > 0) return collected;
  Explanation found{Cause::logits};
  const std::optional<TensorType> logits = find_logits(view, live);
  const std::uint64_t width = logits ? logits->from_end(0) : 0;
  if (!logits || width == 0) return found;
  const auto is_copy = [&](const LiveGroup& group) {
    if (group.type) return group.type->from_end(0) == width && group.type->shape.size() > 1;
    // A shift by one token leaves a few rows fewer.
    return group.site.phase != Phase::optimizer && group.requested % (2 * width) == 0 &&
           group.requested >= logits->elements() && group.requested <= 5 * logits->elements();
  };
  bool builds_graph = false;
  for (const LiveGroup& group : live.groups) {
    if (group.is_models() || !is_copy(group)) continue;
    builds_graph |= !group.site.without_gradients;
    found.add(group);
  }
  if (live.request > 0 && is_copy(request_of(live))) {
    builds_graph |= !live.site.without_gradients;
    found.add(request_of(live));
  }
  found.summary = "the logits and their copies need " + format_size(found.bytes);
  found.why = "each has " + counted(logits->elements() / width, "row") + " of " + grouped(width) +
              " scores" +
              (builds_graph ? ", and the loss and its backward pass make more of that size" : "");
  found.advice =
      builds_graph
          ? "compute the loss on a few chunks of the rows, upcasting each chunk there, or use a "
            "fused linear cross-entropy"
          : "compute logits for fewer positions at a time, and keep only what you need of them";
  return found;
}

}  // namespace memgauge::analysis
