#include "analysis/peak.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "model/metadata.hpp"

namespace memgauge::analysis {

Category category_of(const Site& site, Phase during) {
  if (site.use == Use::parameter) return Category::parameters;
  if (site.use == Use::gradient) return Category::gradients;
  if (site.use == Use::optimizer_state) return Category::optimizer;
  if (site.use != Use::unknown || site.phase == Phase::none) return Category::other;
  if (site.phase == Phase::forward) return Category::activations;
  if (site.phase == Phase::optimizer) return Category::temporaries;
  // Checkpointing runs modules again inside the backward pass.
  if (site.module != TextId::none && site.origin == StackId::none) return Category::activations;
  // What outlives a backward pass is its result, even if it was freed before anybody looked.
  return during == Phase::backward ? Category::temporaries : Category::gradients;
}

std::string_view name_of(Category category) {
  constexpr std::array<std::string_view, 6> names{"parameters",  "gradients",   "optimizer state",
                                                  "activations", "temporaries", "other"};
  return names.at(index_of(category));
}

std::vector<SiteAmount> sites_at_peak(const ProcessView& view, DeviceId id) {
  const LedgerState& state = view.state();
  std::vector<SiteAmount> amounts;
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const std::uint64_t bytes = bytes_at_peak(state, state.sites[i]);
    if (state.sites[i].device != id || bytes == 0) continue;
    amounts.emplace_back(static_cast<SiteId>(i), bytes);
    seen += bytes;
  }
  const std::uint64_t peak = view.device(id).peak.allocated;
  if (seen < peak) amounts.emplace_back(SiteId::none, peak - seen);
  return amounts;
}

PeakReport describe_peak(ProcessView& view, DeviceId id) {
  const DeviceState& device = view.device(id);
  PeakReport peak;
  peak.place = view.place_of(device.peak_moment);
  if (view.metadata(id).text(metadata::source) == "counters") {
    peak.unknown["categories"] = peak.unknown["modules"] = peak.unknown["lines"] =
        "counters do not say where memory was allocated";
    return peak;
  }
  const std::vector<SiteAmount> amounts = sites_at_peak(view, id);
  const Phase during = view.catalog()[device.peak_moment.site].phase;
  Parts sums{};
  std::map<std::optional<std::string>, std::uint64_t> by_module;
  for (const auto& [site_id, bytes] : amounts) {
    const Site& site = view.catalog()[site_id];
    sums.at(index_of(category_of(site, during))) += bytes;
    if (site.use == Use::workspace) peak.workspaces += bytes;
    by_module[view.module_of(site_id)] += bytes;
  }
  peak.categories = {sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]};
  for (const auto& [name, bytes] : by_module) peak.modules.push_back({name, bytes});
  std::ranges::stable_sort(peak.modules, std::greater{}, &ModuleBytes::bytes);
  peak.lines = view.by_line(amounts);
  return peak;
}

}  // namespace memgauge::analysis
