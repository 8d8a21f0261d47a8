#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Less waiting memory than this, or than this share of the peak, is a note.
constexpr std::uint64_t smallest_waste = 32 * mib;
constexpr Fraction smallest_waste_share{1, 10};

}  // namespace

std::optional<Finding> find_gc_cycle(ProcessView& view, const Growth& growth) {
  const DeviceState& device = view.device(growth.device);
  const std::uint64_t waiting = std::max(growth.gained, device.most_collected);
  const bool matters =
      waiting >= std::max(smallest_waste, smallest_waste_share.of(device.peak.allocated));
  Finding finding =
      view.new_finding(Kind::gc_cycle, matters ? Severity::warning : Severity::note, growth.device);
  finding.summary = "up to " + format_size(waiting) + " on " + finding.device +
                    " is unreachable, and waits for Python's garbage collector";
  finding.advice =
      "break the reference cycle: make one of its references a weakref, or set it to None after "
      "use";
  if (device.collections > 0) {
    finding.evidence.push_back(
        {"Trend", "it rises and drops: " + counted(device.collections, "garbage collection") +
                      " freed up to " + format_size(device.most_collected) + " at a time"});
  }
  describe_growth(view, growth, finding);
  // The last tooth says little about the rate; all that was ever left behind says more.
  std::uint64_t discarded = growth.kept;
  for (const auto& [site, gained] : growth.sites) {
    discarded += view.state().sites[index_of(site)].trend.collected;
  }
  if (const std::uint64_t steps = view.state().steps; steps > 0 && device.collections > 0) {
    finding.bytes_per_step = discarded / steps;
    finding.per_iteration = false;
  }
  return finding;
}

}  // namespace memgauge::analysis
