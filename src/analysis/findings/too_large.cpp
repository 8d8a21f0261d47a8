#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Of the GPU. Beside such a model, a smaller batch gains little.
constexpr Fraction filling_model_share{3, 4};
/// Of the GPU. A smaller copy of a checkpoint is not the first thing to fix.
constexpr Fraction least_leftover_share{1, 10};
/// With less, the need and the capacity would print as nearly the same figure.
constexpr Fraction visible_excess{1, 50};
constexpr std::uint64_t adam_states = 2;

bool has_frame(ProcessView& view, StackId stack, std::string_view torch_file) {
  const Catalog& catalog = view.catalog();
  for (; stack != StackId::none; stack = catalog[stack].caller) {
    const std::string& file = catalog[catalog[stack].file];
    if (file.ends_with(torch_file) && view.user_code().map().find(file).is_torch) return true;
  }
  return false;
}

/// What `torch.load` put on the device and no model has taken over.
std::vector<LineBytes> loaded_leftovers(ProcessView& view, DeviceId device) {
  std::vector<SiteAmount> amounts;
  const LedgerState& state = view.state();
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const std::uint64_t bytes =
        state.sites[i].device == device ? bytes_at_peak(state, state.sites[i]) : 0;
    const Site& site = view.catalog()[static_cast<SiteId>(i)];
    if (bytes > 0 && site.use == Use::unknown &&
        has_frame(view, site.stack, "torch/serialization.py")) {
      amounts.emplace_back(static_cast<SiteId>(i), bytes);
    }
  }
  return view.by_line(amounts);
}

std::string advice_for(ProcessView& view, const FatalOom& oom, const Categories& bytes) {
  const Site& site = oom.site;
  if (has_frame(view, site.stack, "torch/serialization.py")) {
    return "load the checkpoint with map_location=\"cpu\"";
  }
  if (site.phase == Phase::optimizer) {
    return "shrink the optimizer: fused=True avoids its temporaries; 8-bit or sharded state, or "
           "fewer trained parameters, avoids more";
  }
  const std::uint64_t model = bytes.parameters + bytes.gradients + bytes.optimizer;
  if (model > filling_model_share.of(oom.usable_capacity) ||
      (site.phase == Phase::none && is_most_of(model, oom.usable_capacity))) {
    return "the model itself fills the GPU: use 16-bit or quantised weights, or shard it";
  }
  if (site.phase == Phase::none) return "make this tensor in pieces, or keep less on the GPU";
  if (site.without_gradients) return "use a smaller batch here";
  return "use a smaller batch or shorter sequences, or activation checkpointing";
}

}  // namespace

std::optional<std::uint64_t> first_step_need(ProcessView& view, const FatalOom& oom,
                                             const PeakReport& peak) {
  const Site& site = oom.site;
  const bool keeps_two_states = has_frame(view, site.stack, "torch/optim/adam.py") ||
                                has_frame(view, site.stack, "torch/optim/adamw.py");
  if (!peak.categories || !keeps_two_states) return std::nullopt;
  const Categories& bytes = *peak.categories;
  const std::uint64_t missing = saturating_sub(adam_states * bytes.gradients, bytes.optimizer);
  return oom.request.allocated + std::max(missing, oom.request.bytes);
}

Finding diagnose_too_large(ProcessView& view, const FatalOom& oom, const PeakReport& peak) {
  Finding finding = new_verdict(view, oom, Kind::too_large);
  const std::uint64_t need =
      first_step_need(view, oom, peak).value_or(oom.request.allocated + oom.request.bytes);
  const bool in_optimizer = oom.site.phase == Phase::optimizer;
  const std::string subject = in_optimizer ? "the optimizer's step" : "the job";
  const std::string usable_capacity = format_size(oom.usable_capacity);
  finding.summary = subject + (need > oom.usable_capacity + visible_excess.of(oom.usable_capacity)
                                   ? " needs at least " + format_size(need) + ", and " +
                                         finding.device + " has " + usable_capacity + " for it"
                                   : " needs more than the " + usable_capacity + " that " +
                                         finding.device + " has");
  if (oom.failure == nullptr) finding.summary = "the job does not fit on " + finding.device;
  finding.advice = advice_for(view, oom, peak.categories.value_or(Categories{}));
  const std::vector<LineBytes> loaded = loaded_leftovers(view, oom.device);
  const bool is_leftover =
      !loaded.empty() && loaded.front().bytes >= least_leftover_share.of(oom.usable_capacity);
  if (is_leftover)
    finding.advice = "load the checkpoint with map_location=\"cpu\": a copy of it is on the GPU";
  if (const std::uint64_t whole = oom.request.reserved + oom.request.device_free.value_or(0);
      oom.usable_capacity < whole && need <= whole) {
    finding.summary = subject + " needs more than the " + usable_capacity + " of " +
                      finding.device + " that its memory fraction allows";
    finding.advice = "raise per_process_memory_fraction, or " + finding.advice;
  }
  list_lines(finding, is_leftover ? "Loaded" : "Largest", is_leftover ? loaded : peak.lines);
  return finding;
}

}  // namespace memgauge::analysis
