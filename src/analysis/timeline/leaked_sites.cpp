#include "analysis/timeline/leaked_sites.hpp"

#include "analysis/findings/findings.hpp"

namespace memgauge::analysis {
namespace {

/// Made of texts rather than their numbers.
std::uint64_t portable_key_of(const Catalog& catalog, const Site& site) {
  const std::hash<std::string> hash_text;
  std::uint64_t key = mix(hash_text(catalog[site.device]), hash_text(catalog[site.module]));
  key = mix(mix(key, index_of(site.phase)), index_of(site.use));
  for (const StackId stack : {site.stack, site.origin}) {
    for (StackId at = stack; at != StackId::none; at = catalog[at].caller) {
      key = mix(mix(key, hash_text(catalog[catalog[at].file])), catalog[at].line);
    }
  }
  return key;
}

}  // namespace

bool reports_leak(const Finding& finding) {
  return finding.kind == Kind::leak || finding.kind == Kind::host_leak;
}

LeakedSites::LeakedSites(const History& ending, const ProcessReport& process) {
  ProcessView view(ending);
  for (const Finding& finding : examine_process(view, process)) {
    const auto device = ending.catalog.find_device(finding.device);
    if (!reports_leak(finding) || !device) continue;
    for (const Growth& growth : measure_growth(view, *device)) {
      // A device may have other growth beside its leak.
      if (growth.requested_rate != finding.bytes_per_step) continue;
      for (const auto& [site, gained] : growth.sites) {
        keys_.insert(portable_key_of(ending.catalog, ending.catalog[site]));
      }
    }
  }
}

bool LeakedSites::contains(const Catalog& catalog, SiteId site) {
  if (keys_.empty()) return false;
  std::optional<bool>& answer = grown_to(answers_, site);
  if (!answer) answer = keys_.contains(portable_key_of(catalog, catalog[site]));
  return *answer;
}

}  // namespace memgauge::analysis
