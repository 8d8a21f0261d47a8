#include <algorithm>

#include "analysis/causes/causes.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// The highest level in any forward or backward pass.
std::uint64_t peak_of_passes(const ProcessView& view, DeviceId device) {
  std::uint64_t peak = 0;
  for (const auto& [key, totals] : view.state().stages) {
    const std::string& name = view.catalog()[key.first];
    const auto figures = totals.devices.find(device);
    if (figures == totals.devices.end() ||
        !(name.ends_with("forward") || name.ends_with("backward")))
      continue;
    peak = std::max(peak, figures->second.highest.peak.allocated);
  }
  return peak;
}

}  // namespace

Explanation explain_optimizer_temporaries(ProcessView& view, const LiveMemory& live) {
  const auto is_foreach = [&view](const Site& site) {
    return site.phase == Phase::optimizer &&
           view.runs(site.stack, "torch/optim/", "_multi_tensor_");
  };
  Explanation found{Cause::optimizer_temporaries};
  if (!is_foreach(live.site)) return found;
  std::uint64_t gradients = 0;
  for (const LiveGroup& group : live.groups) {
    if (!group.is_models() && !group.is_earlier && is_foreach(group.site)) found.add(group);
    gradients += group.site.use == Use::gradient ? group.bytes : 0;
  }
  if (live.request > 0) {
    // SGD makes its momentum there, which no setting avoids.
    if (view.state().steps == 0 && view.runs(live.site.stack, "torch/optim/sgd.py"))
      return {found.cause};
    found.add(request_of(live));
    found.bytes = std::max(found.bytes, gradients);
  } else {
    found.bytes =
        std::min(found.bytes, saturating_sub(live.bytes, peak_of_passes(view, live.device)));
  }
  if (live.inventory != nullptr)
    found.where = view.user_code().line_of(live.inventory->optimizer_line);
  found.summary =
      live.request > 0
          ? "the optimizer's step needs " + format_size(found.bytes) + " of temporaries"
          : "the temporaries of the optimizer's step raise the peak by " + format_size(found.bytes);
  found.why =
      "by default, PyTorch's optimizers update all weights at once, through a temporary copy of "
      "each";
  const bool can_fuse = view.runs(live.site.stack, "torch/optim/adam.py") ||
                        view.runs(live.site.stack, "torch/optim/adamw.py") ||
                        view.runs(live.site.stack, "torch/optim/sgd.py");
  found.advice = can_fuse ? "make the optimizer with fused=True, or with foreach=False"
                          : "make the optimizer with foreach=False";
  return found;
}

}  // namespace memgauge::analysis
