#include <algorithm>
#include <map>

#include "analysis/findings/findings.hpp"
#include "analysis/peak.hpp"
#include "analysis/wording.hpp"
#include "model/facts.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_pins = 2;

void describe_pins(Inquest& inquest, const PinnedSegment& segment, Phase during, Finding& finding) {
  finding.evidence.push_back(
      {"Pinned",
       format_size(segment.free) + " free in a " + format_size(segment.size) + " segment made for",
       inquest.line_of(segment.made_for)});
  std::map<std::pair<Category, std::optional<SourceLine>>, std::uint64_t> sums;
  for (const auto& [site, bytes] : segment.holding) {
    const auto line = inquest.user_code().line_of(inquest.cause_of(site));
    sums[{category_of(inquest.catalog()[site], during), line}] += bytes;
  }
  for (std::size_t i = 0; i < most_pins && !sums.empty(); ++i) {
    const auto most = std::ranges::max_element(sums, {}, [](const auto& at) { return at.second; });
    const auto& [category, line] = most->first;
    const std::string what(category == Category::other ? "tensors" : name_of(category));
    finding.evidence.push_back({"", "by " + format_size(most->second) + " of " + what, line});
    sums.erase(most);
  }
}

std::uint64_t cached_for_others(const Inquest& inquest, const Failure& failure) {
  const Site& asker = inquest.catalog()[failure.moment.site];
  std::uint64_t bytes = 0;
  for (const auto& [id, cached] : failure.scene.cached) {
    const Site& owner = inquest.catalog()[id];
    if (owner.stream != asker.stream || owner.pool_high != asker.pool_high ||
        owner.pool_low != asker.pool_low) {
      bytes += cached;
    }
  }
  return bytes;
}

std::string advice_for(const Inquest& inquest) {
  const std::string settings = inquest.facts().text(fact::allocator_settings).value_or("");
  if (settings.find("expandable_segments:True") == std::string::npos) {
    return "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";
  }
  if (settings.find("max_split_size_mb") != std::string::npos) {
    return "remove max_split_size_mb: it works against expandable segments";
  }
  return "use a smaller batch: segments are expandable already";
}

}  // namespace

void apply_cure(const Cure& cure, Finding& finding) {
  if (!cure.is_faithful) {
    finding.replay = Replay::unfaithful;
    finding.evidence.push_back(
        {"Replay", "it did not fail as the run did, so the fix is untested"});
  } else if (cure.setting) {
    finding.replay = Replay::cured;
    finding.cured_by = cure.setting;
    finding.advice = cure.setting->empty() ? "unset PYTORCH_CUDA_ALLOC_CONF"
                                           : "set PYTORCH_CUDA_ALLOC_CONF=" + *cure.setting;
    finding.evidence.push_back(
        {"Replay", "with the fix this request passes; later steps are unknown"});
  } else {
    finding.replay = Replay::no_cure;
    finding.advice = "use a smaller batch, or free what pins the cache";
    finding.evidence.push_back(
        {"Replay", "no allocator setting that was tried passes this request"});
  }
}

std::optional<Finding> blame_fragmentation(Inquest& inquest, const Death& death,
                                           const PeakReport& peak) {
  if (death.failure == nullptr || death.shortfall() > 0) return std::nullopt;
  if (first_step_need(inquest, death, peak) > death.room) return std::nullopt;
  // A step that is new, or larger than any before, would only have failed a moment later.
  const bool is_proven = death.failure->round >= 2 && !death.is_swollen();
  if (death.cached() < death.room / (is_proven ? 50 : 8)) return std::nullopt;

  const Scene& scene = death.failure->scene;
  Finding finding = new_verdict(inquest, death, Kind::fragmentation);
  finding.summary = finding.device + " had " + format_size(death.room - death.request.allocated) +
                    " unused, but not " + format_size(death.request.bytes) + " in one piece";
  finding.advice = advice_for(inquest);
  if (const std::uint64_t apart = cached_for_others(inquest, *death.failure);
      apart > death.cached() / 2) {
    finding.evidence.push_back(
        {"Why", format_size(apart) + " of the cache belongs to other streams or CUDA graphs"});
  } else if (const auto hole = death.request.largest_hole) {
    finding.evidence.push_back({"Why", "the largest cached hole is " + format_size(*hole)});
  }
  if (death.is_swollen()) {
    finding.evidence.push_back({"Also", "this batch is " +
                                            times(scene.requests_now, scene.requests_before) +
                                            " the largest before; if the fix fails, cap its size"});
  }
  if (!scene.pinned.empty()) {
    describe_pins(inquest, scene.pinned.front(), death.site.phase, finding);
  }
  return finding;
}

}  // namespace memgauge::analysis
