#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Of the peak.
constexpr Fraction least_wasted_share{1, 10};
constexpr std::uint64_t least_wasted_bytes = 64 * mib;

}  // namespace

std::vector<Finding> find_waste(ProcessView& view, const LiveMemory& peak,
                                const std::vector<Explanation>& causes) {
  std::vector<Finding> notes;
  for (const Explanation& each : causes) {
    if (each.bytes < std::max(least_wasted_bytes, least_wasted_share.of(peak.bytes))) continue;
    apply_explanation(
        view, peak, each,
        notes.emplace_back(view.new_finding(Kind::waste, Severity::note, peak.device)));
  }
  return notes;
}

}  // namespace memgauge::analysis
