#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "analysis/library_options.hpp"
#include "analysis/tensor_rows.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Of the GPU. Beside such a model, a smaller batch gains little.
constexpr Fraction filling_model_share{3, 4};
/// With less, the need and the capacity would print as nearly the same figure.
constexpr Fraction visible_excess{1, 50};
constexpr Fraction notable_cache_share{1, 8};
constexpr std::uint64_t adam_states = 2;

/// Whether most of the weights have 16 bits or fewer.
bool has_small_weights(const LiveMemory& live) {
  std::uint64_t small = 0;
  std::uint64_t all = 0;
  for (const LiveGroup& group : live.groups) {
    if (group.site.use != Use::parameter) continue;
    all += group.bytes;
    small += group.type && group.requested <= 2 * group.type->elements() ? group.bytes : 0;
  }
  return is_most_of(small, all);
}

std::string advice_for(ProcessView& view, const FatalOom& oom, const LiveMemory& live,
                       const Categories& bytes) {
  const Site& site = oom.site;
  if (view.runs(site.stack, "torch/serialization.py"))
    return "load the checkpoint with map_location=\"cpu\"";
  if (site.phase == Phase::optimizer) {
    return "shrink the optimizer's state: use an 8-bit or sharded optimizer, or train fewer "
           "parameters";
  }
  const std::uint64_t model = bytes.parameters + bytes.gradients + bytes.optimizer;
  if (model > filling_model_share.of(oom.usable_capacity) ||
      (site.phase == Phase::none && is_most_of(model, oom.usable_capacity))) {
    if (view.runs(site.stack, "torch/nn/modules/module.py", "_apply") && !has_small_weights(live)) {
      return "the model itself fills the GPU: cast it to 16 bits before you move it there, or "
             "quantise or shard it";
    }
    return std::string("the model itself fills the GPU: use ") +
           (has_small_weights(live) ? "" : "16-bit or ") + "quantised weights, or shard it";
  }
  const auto option = library_advice(view, site.stack, std::nullopt);
  if (site.phase == Phase::none)
    return option.value_or("make this tensor in pieces, or keep less on the GPU");
  if (site.without_gradients) return option.value_or("use a smaller batch here");
  const bool checkpoints = is_checkpointed(view, site.stack) ||
                           std::ranges::any_of(live.groups, [&view](const LiveGroup& group) {
                             return is_checkpointed(view, group.site.stack);
                           });
  return option.value_or("use a smaller batch or shorter sequences") +
         (checkpoints ? "" : ", or use activation checkpointing");
}

}  // namespace

std::optional<std::uint64_t> first_step_need(ProcessView& view, const FatalOom& oom,
                                             const PeakReport& peak) {
  const Site& site = oom.site;
  const bool keeps_two_states =
      view.runs(site.stack, "torch/optim/adam.py") || view.runs(site.stack, "torch/optim/adamw.py");
  if (!peak.categories || !keeps_two_states) return std::nullopt;
  const Categories& bytes = *peak.categories;
  const std::uint64_t missing = saturating_sub(adam_states * bytes.gradients, bytes.optimizer);
  return oom.request.allocated + std::max(missing, oom.request.bytes);
}

Finding diagnose_too_large(ProcessView& view, const FatalOom& oom, const LiveMemory& live,
                           const PeakReport& peak) {
  Finding finding = new_verdict(view, oom, Kind::too_large);
  const std::uint64_t need =
      first_step_need(view, oom, peak).value_or(oom.request.allocated + oom.request.bytes);
  const bool in_optimizer = oom.site.phase == Phase::optimizer;
  const std::string subject = in_optimizer ? "the optimizer's step" : "the job";
  const std::string usable_capacity = format_size(oom.usable_capacity);
  finding.summary =
      subject + (need > oom.usable_capacity + visible_excess.of(oom.usable_capacity)
                     ? " needs at least " + format_size(need) + ", and " + "PyTorch can have " +
                           usable_capacity + " of " + finding.device
                     : " needs more than the " + usable_capacity + " of " + finding.device +
                           " that PyTorch can have");
  if (oom.failure == nullptr) finding.summary = "the job does not fit on " + finding.device;
  finding.advice = advice_for(view, oom, live, peak.categories.value_or(Categories{}));
  if (const std::uint64_t whole = oom.request.reserved + oom.request.device_free.value_or(0);
      oom.usable_capacity < whole && need <= whole) {
    finding.summary = subject + " needs more than the " + usable_capacity + " of " +
                      finding.device + " that its memory fraction allows";
    finding.advice = "raise per_process_memory_fraction, or " + finding.advice;
  }
  if (live.request > 0 && live.inventory != nullptr) {
    finding.evidence.push_back(
        {"Cause", "no unneeded tensors were found, and no single operation explains it"});
  }
  if (oom.failure != nullptr && oom.missing_bytes() == 0 &&
      oom.cached() >= notable_cache_share.of(oom.usable_capacity)) {
    finding.evidence.push_back({"Cache",
                                "expandable_segments:True might let this allocation succeed, but "
                                "the rest of the step needs more; `memgauge fit` shows how much"});
  }
  if (peak.tensors.empty() || !peak.tensors.front().shape) {
    list_lines(finding, "Largest", peak.lines);
    return finding;
  }
  constexpr std::size_t most_rows = 2;
  for (std::size_t i = 0; i < std::min(most_rows, peak.tensors.size()); ++i) {
    finding.evidence.push_back(
        {i == 0 ? "Largest" : "", describe_tensors(peak.tensors[i]), peak.tensors[i].where});
  }
  return finding;
}

}  // namespace memgauge::analysis
