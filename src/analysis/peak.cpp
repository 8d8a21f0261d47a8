#include "analysis/peak.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "analysis/tensor_rows.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"

namespace memgauge::analysis {
namespace {

/// Of all that is live. The smallest of very many blocks are not listed.
constexpr Fraction most_unlisted_share{1, 100};

}  // namespace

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

bool is_data(const Site& site) {
  return site.use == Use::unknown && site.phase == Phase::none && site.stack != StackId::none;
}

PeakReport describe_memory(ProcessView& view, const LiveMemory& live) {
  PeakReport peak;
  peak.place = view.place_of(live.moment);
  if (view.metadata(live.device).text(metadata::source) == "counters") {
    peak.unknown["categories"] = peak.unknown["modules"] = peak.unknown["lines"] =
        peak.unknown["tensors"] = "counters do not say where memory was allocated";
    return peak;
  }
  Parts sums{};
  std::map<std::optional<std::string>, std::uint64_t> by_module;
  std::vector<SiteAmount> amounts;
  std::array<std::uint64_t, 2> by_age{};
  bool knows_ages = true;
  for (const LiveGroup& group : live.groups) {
    const Site& site = group.site;
    sums.at(index_of(category_of(site, live.site.phase))) += group.bytes;
    by_module[view.module_of(group.site_id)] += group.bytes;
    if (site.use == Use::buffer) peak.buffers += group.bytes;
    if (is_data(site)) peak.data += group.bytes;
    if (site.use == Use::workspace) peak.workspaces += group.bytes;
    amounts.emplace_back(group.site_id, group.bytes);
    if (site.use != Use::unknown) continue;
    by_age.at(group.is_earlier ? 1 : 0) += group.bytes;
    knows_ages &= group.count > 0 || group.bytes < most_unlisted_share.of(live.bytes);
    if (group.read_again)
      peak.never_read = peak.never_read.value_or(0) + (*group.read_again ? 0 : group.bytes);
  }
  peak.categories = {sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]};
  for (const auto& [name, bytes] : by_module) peak.modules.push_back({name, bytes});
  std::ranges::stable_sort(peak.modules, std::greater{}, &ModuleBytes::bytes);
  peak.lines = view.by_line(amounts);
  peak.tensors = tensor_rows(view, live.groups, live.site.phase);
  if (knows_ages) {
    peak.from_this_pass = by_age[0];
    peak.from_earlier = by_age[1];
  } else {
    peak.unknown["from_this_pass"] = peak.unknown["from_earlier"] =
        "the recording does not say when each block was made";
  }
  if (!peak.never_read || !live.sees_all_reads) {
    peak.unknown["never_read"] =
        peak.never_read ? "the step failed, or compiled kernels may have read tensors unseen"
                        : "only `fit` and `run --operators` can tell, for a step that ends";
    peak.never_read.reset();
  }
  return peak;
}

}  // namespace memgauge::analysis
