#include <algorithm>

#include "analysis/causes/causes.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

/// For shorter sequences, the matrices are no larger than the other activations.
constexpr std::uint64_t shortest_sequence = 128;

/// One layer's scores, for all heads and the whole batch.
struct Scores {
  SiteId site{};
  std::uint64_t elements = 0;
  std::uint64_t queries = 0;
  std::uint64_t keys = 0;
  std::string_view made_by{};
  std::string dtype{};
};

bool is_in_attention(ProcessView& view, SiteId id) {
  const Catalog& catalog = view.catalog();
  std::string names = catalog[catalog[id].module] + view.module_of(id).value_or("");
  constexpr int innermost_frames = 4;
  StackId stack = view.cause_of(id);
  for (int depth = 0; depth < innermost_frames && stack != StackId::none;
       ++depth, stack = catalog[stack].caller) {
    names += " " + catalog[catalog[stack].function];
  }
  names = lower_case(names);
  return names.find("attention") != std::string::npos || names.find("attn") != std::string::npos;
}

std::optional<Scores> find_live_scores(ProcessView& view, const LiveMemory& live) {
  const auto is_multiplied = [&](std::uint64_t elements) {
    return std::ranges::any_of(live.groups, [&](const LiveGroup& group) {
      return group.type && group.type->elements() == elements &&
             view.catalog()[group.seen.saved_for].ends_with("bmm");
    });
  };
  const LiveGroup* largest = nullptr;
  for (const LiveGroup& group : live.groups) {
    const bool is_softmax = group.made_by == "softmax" || group.made_by == "safe_softmax";
    if (!is_softmax || !group.type || group.type->shape.size() < 3 ||
        std::min(group.type->from_end(0), group.type->from_end(1)) < shortest_sequence)
      continue;
    if (largest == nullptr || group.requested > largest->requested) largest = &group;
  }
  if (largest == nullptr || !largest->type) return std::nullopt;
  const TensorType& type = *largest->type;
  if (!is_in_attention(view, largest->site_id) && !is_multiplied(type.elements()))
    return std::nullopt;
  return Scores{largest->site_id, type.elements(),  type.from_end(1),
                type.from_end(0), largest->made_by, type.dtype};
}

/// The request has the size of the product of two tensors at hand, shaped as queries and keys are.
std::optional<Scores> find_requested_scores(ProcessView& view, const LiveMemory& live) {
  if (live.request == 0) return std::nullopt;
  const std::vector<TensorType> operands = operand_types(view, live);
  for (const TensorType& query : operands) {
    const std::uint64_t width = query.from_end(0);
    // Three of one width, with a dimension for heads, are queries, keys and values by any name.
    const bool has_heads = query.shape.size() == 4 && std::ranges::count(operands, query) >= 3;
    if (query.shape.size() < 3 || !(has_heads || is_in_attention(view, live.moment.site))) continue;
    for (const TensorType& key : operands) {
      const std::uint64_t keys = key.from_end(1);
      const std::uint64_t elements = query.elements() / width * keys;
      if (key.shape.size() != query.shape.size() || key.from_end(0) != width || keys < 4 * width ||
          std::min(keys, query.from_end(1)) < shortest_sequence ||
          !holds_floats(live.request, elements))
        continue;
      return Scores{live.moment.site, elements, query.from_end(1), keys, {}, query.dtype};
    }
  }
  return std::nullopt;
}

void say_why_unfused(ProcessView& view, const Scores& scores, Explanation& found) {
  const StackId stack = view.cause_of(scores.site);
  const bool is_fallback = scores.made_by == "safe_softmax" ||
                           view.runs(stack, "torch/nn/modules/transformer.py") ||
                           view.runs(stack, "transformers/integrations/sdpa_attention.py");
  if (is_fallback) {
    const bool is_double = scores.dtype == "float64";
    found.why = is_double ? "scaled_dot_product_attention has no fused kernel for float64"
                          : "scaled_dot_product_attention fell back to its math kernel, which "
                            "keeps the whole matrix";
    found.advice = is_double ? "run attention in float32 or 16 bits"
                             : "give it 4-D inputs with a head size that is a multiple of 8; to "
                               "see what else rules out a fused kernel, call it inside `with "
                               "sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):`";
  } else if (view.runs(stack, "torch/nn/modules/activation.py", "forward") &&
             view.catalog()[view.catalog()[scores.site].module].ends_with("MultiheadAttention")) {
    found.why =
        "nn.MultiheadAttention returns the attention weights by default, which rules out a fused "
        "kernel";
    found.advice = "pass need_weights=False";
  } else {
    found.why = "the attention is written out as a product and a softmax, so no fused kernel runs";
    found.advice =
        "call F.scaled_dot_product_attention(q, k, v), with 4-D inputs, which never holds the "
        "matrix";
  }
}

}  // namespace

Explanation explain_attention_matrix(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::attention_matrix};
  std::optional<Scores> scores = find_live_scores(view, live);
  if (!scores) scores = find_requested_scores(view, live);
  if (!scores) return found;
  const auto is_matrix = [&scores](const LiveGroup& group) {
    if (!group.type) return holds_floats(group.requested, scores->elements);
    return group.type->elements() == scores->elements && group.type->from_end(0) == scores->keys;
  };
  for (const LiveGroup& group : live.groups) {
    if (!group.is_models() && is_matrix(group)) found.add(group);
  }
  if (live.request > 0 && is_matrix(request_of(live))) found.add(request_of(live));
  found.where = view.user_code().line_of(view.cause_of(scores->site));
  found.summary = "attention matrices of " + grouped(scores->queries) + " x " +
                  grouped(scores->keys) + " for each head need " + format_size(found.bytes);
  say_why_unfused(view, *scores, found);
  return found;
}

}  // namespace memgauge::analysis
