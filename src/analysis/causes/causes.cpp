#include "analysis/causes/causes.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "analysis/library_options.hpp"
#include "analysis/tensor_rows.hpp"

namespace memgauge::analysis {

bool Explanation::is_unneeded() const {
  if (piles_up) return true;
  return cause != Cause::optimizer_temporaries && cause != Cause::logits &&
         cause != Cause::attention_matrix && cause != Cause::broadcast;
}

std::vector<Explanation> find_causes(ProcessView& view, const LiveMemory& live) {
  constexpr std::array unneeded{explain_exception,
                                explain_last_traceback,
                                explain_cell_outputs,
                                explain_earlier_model,
                                explain_checkpoint_copy,
                                explain_hooks,
                                explain_graph_without_backward,
                                explain_untrained_gradients,
                                explain_optional_outputs,
                                explain_applied_gradients,
                                explain_other_cells};
  constexpr std::array costly{explain_optimizer_temporaries, explain_logits,
                              explain_attention_matrix, explain_broadcast};
  std::vector<Explanation> found;
  found.reserve(unneeded.size() + costly.size() + 2);
  for (const auto rule : unneeded) found.push_back(rule(view, live));
  found.push_back(explain_kept_after_use(view, live, found));
  // Without a backward pass there is nothing to checkpoint.
  if (std::ranges::find(found, Cause::graph_without_backward, &Explanation::cause)->bytes == 0)
    found.push_back(explain_checkpointing_off(view, live));
  for (const auto rule : costly) found.push_back(rule(view, live));
  std::erase_if(found, [](const Explanation& each) { return each.bytes == 0; });
  for (Explanation& each : found) {
    const LiveGroup& largest = *std::ranges::max_element(each.groups, {}, &LiveGroup::bytes);
    if (auto advice = library_advice(view, view.cause_of(largest.site_id), each.cause);
        advice && !each.is_from_other_cells)
      each.advice = std::move(*advice);
    if (!each.where) each.where = main_line_of(view, each.groups);
  }
  std::ranges::stable_sort(found, std::greater{}, &Explanation::bytes);
  return found;
}

void apply_explanation(ProcessView& view, const LiveMemory& live, const Explanation& explanation,
                       Finding& finding) {
  finding.cause = explanation.cause;
  finding.bytes_at_stake = explanation.bytes;
  finding.summary = explanation.summary;
  finding.advice = explanation.advice;
  finding.holder = explanation.holder;
  if (explanation.why) finding.evidence.push_back({"Why", *explanation.why});
  const std::vector<TensorRow> rows = tensor_rows(view, explanation.groups, live.site.phase);
  const auto described =
      std::ranges::find_if(rows, [](const TensorRow& row) { return row.shape.has_value(); });
  if (described != rows.end()) {
    finding.evidence.push_back({"Tensors", describe_tensors(*described)});
  }
  if (!explanation.where) return;
  finding.where = explanation.where;
  finding.evidence.push_back(
      {explanation.is_from_other_cells ? "Made at" : "Change", "", explanation.where});
}

std::optional<SourceLine> main_line_of(ProcessView& view, const std::vector<LiveGroup>& groups) {
  std::vector<SiteAmount> amounts;
  amounts.reserve(groups.size());
  for (const LiveGroup& group : groups) amounts.emplace_back(group.site_id, group.bytes);
  const std::vector<LineBytes> lines = view.by_line(amounts);
  return lines.empty() ? std::nullopt : lines.front().where;
}

const LiveGroup& with_main_holder(const std::vector<LiveGroup>& groups) {
  std::map<TextId, std::uint64_t> by_holder;
  for (const LiveGroup& group : groups) by_holder[group.seen.holder] += group.bytes;
  return *std::ranges::max_element(groups, {}, [&by_holder](const LiveGroup& group) {
    return std::tuple(group.seen.holder != TextId::none, by_holder[group.seen.holder],
                      group.seen.kept_at != StackId::none);
  });
}

StackId model_call_of(const ProcessView& view, StackId stack) {
  const Catalog& catalog = view.catalog();
  const auto function = catalog.find("_wrapped_call_impl");
  StackId call = StackId::none;
  for (; stack != StackId::none; stack = catalog[stack].caller) {
    if (catalog[stack].function == function) call = catalog[stack].caller;
  }
  return call;
}

LiveGroup request_of(const LiveMemory& live) {
  return {live.moment.site, live.site, live.request, 1, live.request, live.round};
}

std::vector<TensorType> operand_types(const ProcessView& view, const LiveMemory& live) {
  std::vector<TensorType> types;
  if (live.inventory == nullptr) return types;
  constexpr std::size_t most_types = 64;
  for (const event::Operand& operand : live.inventory->operands) {
    auto type = TensorType::parse(view.catalog()[operand.type]);
    if (type && type->elements() > 0 && types.size() < most_types)
      types.push_back(std::move(*type));
  }
  return types;
}

bool holds_floats(std::uint64_t requested, std::uint64_t elements) {
  // A failed request is given as the allocator has rounded it.
  constexpr std::uint64_t rounding = 512;
  return elements > 0 &&
         std::ranges::any_of(std::array<std::uint64_t, 3>{2, 4, 8}, [=](std::uint64_t size) {
           return requested >= size * elements && requested - (size * elements) < rounding;
         });
}

}  // namespace memgauge::analysis
