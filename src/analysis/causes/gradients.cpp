// Graphs and gradients that training has no use for.
#include <algorithm>
#include <map>
#include <set>

#include "analysis/causes/causes.hpp"
#include "analysis/library_options.hpp"
#include "analysis/tensor_rows.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

bool is_saved_activation(const LiveGroup& group) {
  return group.site.phase == Phase::forward && !group.is_models() &&
         group.seen.saved_for != TextId::none;
}

template <class Visit>
void for_each_site_used(const ProcessView& view, const LiveMemory& live, Visit visit) {
  visit(live.site);
  const std::vector<SiteBytes>& sites = view.state().sites;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].device != DeviceId::process) visit(view.catalog()[static_cast<SiteId>(i)]);
  }
}

struct BackwardPasses {
  bool any = false;
  /// The calls of models whose operators they have differentiated.
  std::set<StackId> model_calls;
};

BackwardPasses find_backward_passes(const ProcessView& view, const LiveMemory& live) {
  BackwardPasses passes;
  for_each_site_used(view, live, [&](const Site& site) {
    passes.any |= site.phase == Phase::backward;
    if (site.origin != StackId::none) passes.model_calls.insert(model_call_of(view, site.origin));
  });
  return passes;
}

/// The graph has weights that no optimizer has, and none that one has.
bool trains_nothing(const LiveMemory& live, const std::vector<LiveGroup>& graph) {
  std::set<TextId> modules;
  for (const LiveGroup& group : graph) modules.insert(group.site.module);
  bool has_untrained = false;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter || !modules.contains(group.site.module)) continue;
    if (!group.seen.is_untrained) return false;
    has_untrained = true;
  }
  return has_untrained;
}

/// Some model has weights that are trained, and none of its layers is among `modules`.
bool is_apart_from_training(const LiveMemory& live, const std::set<TextId>& modules) {
  bool has_trained = false;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter || group.seen.is_untrained) continue;
    if (modules.contains(group.site.module)) return false;
    has_trained = true;
  }
  return has_trained;
}

Explanation saved_activations(const LiveMemory& live) {
  Explanation found;
  for (const LiveGroup& group : live.groups) {
    if (is_saved_activation(group)) found.add(group);
  }
  return found;
}

std::string main_module_of(const ProcessView& view, const std::vector<LiveGroup>& groups) {
  std::map<std::string, std::uint64_t> by_pattern;
  std::optional<std::string> shared;
  for (const LiveGroup& group : groups) {
    const std::string name = view.module_of(group.site_id).value_or("");
    by_pattern[without_layer_numbers(name)] += group.bytes;
    const std::string model = name.substr(0, name.find('.'));
    shared = shared.value_or(model) == model ? model : "";
  }
  const auto& [pattern, bytes] =
      *std::ranges::max_element(by_pattern, {}, [](const auto& each) { return each.second; });
  constexpr std::size_t most_patterns = 2;
  return by_pattern.size() > most_patterns && !shared.value_or("").empty() ? shared.value_or("")
                                                                           : pattern;
}

}  // namespace

Explanation explain_graph_without_backward(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::graph_without_backward};
  const BackwardPasses passes = find_backward_passes(view, live);
  // On some builds of PyTorch, a backward pass does not say what it differentiates.
  if (live.inventory == nullptr || (passes.any && passes.model_calls.empty())) return found;
  std::map<StackId, std::uint64_t> by_call;
  std::uint64_t in_eval_mode = 0;
  for (const LiveGroup& group : live.groups) {
    const StackId call =
        is_saved_activation(group) ? model_call_of(view, group.site.stack) : StackId::none;
    if (call == StackId::none || passes.model_calls.contains(call)) continue;
    in_eval_mode += group.seen.in_eval_mode ? group.bytes : 0;
    by_call[call] += group.bytes;
    found.add(group);
  }
  // A loss is often a module too, and stays in training mode.
  const bool is_in_eval_mode = in_eval_mode >= Fraction{4, 5}.of(found.bytes);
  // In a pass that did not end, a backward pass may have been about to come.
  const bool has_ended = live.request == 0 && view.state().rounds > std::uint64_t{live.round} + 1;
  const bool never_trains = !passes.any && !live.inventory->has_optimizer;
  const bool looks_like_inference = is_in_eval_mode || never_trains ||
                                    (view.state().steps > 0 && trains_nothing(live, found.groups));
  const bool is_sure = has_ended || (looks_like_inference && !live.inventory->backward_follows);
  if (found.bytes == 0 || !is_sure) return {found.cause};
  found.where = view.user_code().line_of(
      std::ranges::max_element(by_call, {}, [](const auto& each) { return each.second; })->first);
  found.summary = format_size(found.bytes) + " is saved for a backward pass that never comes";
  found.why = is_in_eval_mode ? "the model is in eval mode, but eval() does not turn gradients off"
                              : "no backward pass has ever followed this call of the model";
  found.advice = "put this call inside `with torch.no_grad():`";
  return found;
}

Explanation explain_untrained_gradients(ProcessView& view, const LiveMemory& live) {
  // An untrained module that only runs under `no_grad`, as an average of the weights does, costs
  // nothing more.
  std::set<TextId> differentiated;
  for_each_site_used(view, live, [&](const Site& site) {
    if (site.phase == Phase::forward && !site.without_gradients && site.use == Use::unknown)
      differentiated.insert(site.module);
  });
  Explanation weights;
  std::set<std::pair<TextId, std::uint64_t>> kinds;
  for (const LiveGroup& group : live.groups) {
    if (!group.seen.is_untrained || group.site.use != Use::parameter) continue;
    kinds.emplace(group.site.module, group.requested);
    if (differentiated.contains(group.site.module)) weights.add(group);
  }
  Explanation found{Cause::untrained_gradients};
  for (const LiveGroup& group : live.groups) {
    if (group.site.use == Use::gradient && kinds.contains({group.site.module, group.requested}))
      found.add(group);
  }
  const bool is_first_forward = live.request > 0 && view.state().steps == 0 &&
                                live.site.phase == Phase::forward && !live.site.without_gradients &&
                                live.inventory != nullptr && live.inventory->backward_follows;
  if (found.bytes == 0 && is_first_forward) {
    found.groups = weights.groups;
    found.bytes = weights.bytes;
  }
  if (found.bytes == 0 || weights.bytes == 0) return {found.cause};
  // No trained layer has run yet, so all that autograd holds is for these weights, as when a
  // teacher runs before its student.
  const bool runs_first = is_first_forward && is_apart_from_training(live, differentiated);
  const Explanation activations = runs_first ? saved_activations(live) : Explanation{};
  // The rest of them were about to be made.
  if (live.request > 0 && live.site.phase == Phase::backward)
    found.bytes = std::max(found.bytes, weights.bytes);
  const std::string modules = main_module_of(view, weights.groups);
  found.holder = modules;
  found.where = main_line_of(view, weights.groups);
  found.summary = std::string("weights that no optimizer has ") +
                  (is_first_forward ? "would get " : "get ") + format_size(found.bytes) +
                  " of gradients";
  if (activations.bytes > 0) {
    found.summary += ", and " + format_size(activations.bytes) + " is saved to compute them";
    for (const LiveGroup& group : activations.groups) found.add(group);
  }
  found.advice = "call requires_grad_(False) on the weights of `" + modules +
                 "` that are not trained, or give them to the optimizer";
  return found;
}

Explanation explain_checkpointing_off(ProcessView& view, const LiveMemory& live) {
  std::set<StackId> in_effect;
  for (const LiveGroup& group : live.groups) {
    const StackId stack = group.site.stack;
    // Compiled code has no frames that would show it.
    if (group.site.phase == Phase::forward &&
        (is_checkpointed(view, stack) || view.runs(stack, "torch/_functorch/")))
      in_effect.insert(model_call_of(view, stack));
  }
  if (is_checkpointed(view, live.site.stack))
    in_effect.insert(model_call_of(view, live.site.stack));
  Explanation found{Cause::checkpointing_off};
  std::uint64_t in_eval_mode = 0;
  for (const LiveGroup& group : live.groups) {
    if (!is_saved_activation(group) || !group.seen.asks_for_checkpointing ||
        in_effect.contains(model_call_of(view, group.site.stack)))
      continue;
    found.add(group);
    in_eval_mode += group.seen.in_eval_mode ? group.bytes : 0;
  }
  if (found.bytes == 0) return found;
  const std::string model = main_module_of(view, found.groups);
  found.summary = "activation checkpointing is set but not in effect, so " +
                  format_size(found.bytes) + " of activations is kept";
  if (is_most_of(in_eval_mode, found.bytes)) {
    found.where = view.user_code().line_of(live.inventory->eval_line);
    found.why = "`" + model + "` is in eval mode, and it checkpoints only in training mode";
    found.advice =
        "call train() on `" + model + "`; requires_grad_(False) alone keeps its weights frozen";
  } else {
    found.why = "`" + model + "` or its config has the flag, but no layer ran under a checkpoint";
    found.advice =
        "turn it on with the model's own method, such as gradient_checkpointing_enable()";
  }
  return found;
}

}  // namespace memgauge::analysis
