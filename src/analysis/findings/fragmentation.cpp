#include <algorithm>
#include <map>

#include "analysis/findings/findings.hpp"
#include "analysis/library_options.hpp"
#include "analysis/peak.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_blocking_lines = 2;
/// The unused cache that this verdict needs, as a share of the GPU. Little will do once steps of
/// the same size have passed.
constexpr Fraction least_cache_if_proven{1, 50};
constexpr Fraction least_cache{1, 8};
/// A forward pass that has never ended may be far from its peak.
constexpr Fraction least_cache_in_first_pass{1, 3};

/// An earlier pass got past the line that failed, and went on to its end.
bool has_passed_before(const ProcessView& view, const FatalOom& oom) {
  const LedgerState& state = view.state();
  const std::size_t site = index_of(oom.failure->moment.site);
  if (site >= state.sites.size()) return false;
  const SiteTrend& trend = state.sites[site].trend;
  const bool has_run =
      trend.largest_before > 0 || (trend.largest > 0 && trend.round < oom.failure->round);
  // Before the first step, a loop that builds a graph is still inside one pass.
  return has_run &&
         (state.steps > 0 || oom.site.phase == Phase::none || oom.site.without_gradients);
}

void describe_blocking_tensors(ProcessView& view, const PartlyUsedSegment& segment, Phase during,
                               Finding& finding) {
  finding.evidence.push_back({"Segment",
                              format_size(segment.free) + " is free inside a " +
                                  format_size(segment.size) + " segment, first allocated at",
                              view.line_of(segment.made_for)});
  std::map<std::pair<Category, std::optional<SourceLine>>, std::uint64_t> sums;
  for (const auto& [site, bytes] : segment.live_bytes) {
    const auto line = view.user_code().line_of(view.cause_of(site));
    sums[{category_of(view.catalog()[site], during), line}] += bytes;
  }
  for (std::size_t i = 0; i < most_blocking_lines && !sums.empty(); ++i) {
    const auto most = std::ranges::max_element(sums, {}, [](const auto& at) { return at.second; });
    const auto& [category, line] = most->first;
    const std::string what(category == Category::other ? "tensors" : name_of(category));
    finding.evidence.push_back({"",
                                (i == 0 ? "it cannot be released while it holds " : "and ") +
                                    format_size(most->second) + " of " + what +
                                    (line ? " from" : ""),
                                line});
    sums.erase(most);
  }
}

std::uint64_t cached_for_others(const ProcessView& view, const Failure& failure) {
  const Site& asker = view.catalog()[failure.moment.site];
  std::uint64_t bytes = 0;
  for (const auto& [id, cached] : failure.layout.cached) {
    const Site& owner = view.catalog()[id];
    if (owner.stream != asker.stream || owner.pool_high != asker.pool_high ||
        owner.pool_low != asker.pool_low) {
      bytes += cached;
    }
  }
  return bytes;
}

std::string advice_for(const ProcessView& view) {
  const std::string settings = view.metadata().text(metadata::allocator_settings).value_or("");
  if (settings.find("expandable_segments:True") == std::string::npos) {
    return "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";
  }
  if (settings.find("max_split_size_mb") != std::string::npos) {
    return "remove max_split_size_mb: it works against expandable segments";
  }
  return "use a smaller batch; expandable_segments is on already";
}

}  // namespace

void apply_replay_result(const ReplayResult& replayed, Finding& finding) {
  if (!replayed.is_faithful) {
    finding.replay = Replay::unfaithful;
    finding.evidence.push_back(
        {"Replay",
         "a replay of the run's allocations did not reproduce the error, so the fix is untested"});
  } else if (replayed.setting) {
    finding.replay = Replay::cured;
    finding.cured_by = replayed.setting;
    finding.advice = replayed.setting->empty() ? "unset PYTORCH_CUDA_ALLOC_CONF"
                                               : "set PYTORCH_CUDA_ALLOC_CONF=" + *replayed.setting;
    finding.evidence.push_back({"Replay",
                                "in a replay of the run's allocations, the fix lets this one "
                                "succeed; later steps were not tested"});
  } else {
    finding.replay = Replay::no_cure;
    finding.advice =
        "use a smaller batch, or free the small tensors that keep large segments from being "
        "released";
    finding.evidence.push_back(
        {"Replay",
         "in a replay of the run's allocations, no allocator setting let this one succeed"});
  }
}

std::optional<Finding> diagnose_fragmentation(ProcessView& view, const FatalOom& oom,
                                              const PeakReport& peak) {
  if (oom.failure == nullptr || oom.missing_bytes() > 0) return std::nullopt;
  if (first_step_need(view, oom, peak) > oom.usable_capacity) return std::nullopt;
  // Its cache grows with each token, so it would only fail a few tokens later.
  if (generates_text(view, oom.site.stack)) return std::nullopt;
  // A step that is new, or larger than any before, would only have failed a moment later.
  const bool has_passed = has_passed_before(view, oom);
  const bool is_proven = oom.failure->round >= 2 && !oom.has_larger_requests() &&
                         (has_passed || view.state().steps > 0);
  Fraction least = is_proven ? least_cache_if_proven : least_cache;
  if (!has_passed && oom.site.phase == Phase::forward) least = least_cache_in_first_pass;
  if (oom.cached() < least.of(oom.usable_capacity)) return std::nullopt;

  const OomLayout& layout = oom.failure->layout;
  Finding finding = new_verdict(view, oom, Kind::fragmentation);
  finding.summary = finding.device + " had " +
                    format_size(oom.usable_capacity - oom.request.allocated) + " unused, but not " +
                    format_size(oom.request.bytes) + " in one piece";
  finding.advice = advice_for(view);
  if (const std::uint64_t apart = cached_for_others(view, *oom.failure);
      is_most_of(apart, oom.cached())) {
    finding.evidence.push_back(
        {"Why", format_size(apart) + " of the cache belongs to other streams or CUDA graphs"});
  } else if (const auto hole = oom.request.largest_hole) {
    finding.evidence.push_back(
        {"Why", "the largest free block in PyTorch's cache is " + format_size(*hole)});
  }
  if (oom.has_larger_requests()) {
    finding.evidence.push_back(
        {"Batch", "this batch is " + times(layout.requests_now, layout.requests_before) +
                      " as large as any before; if the fix fails, cap its size"});
  }
  if (!layout.partly_used.empty()) {
    describe_blocking_tensors(view, layout.partly_used.front(), oom.site.phase, finding);
  }
  return finding;
}

}  // namespace memgauge::analysis
