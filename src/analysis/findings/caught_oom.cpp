#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {

std::optional<Finding> find_caught_oom(Inquest& inquest, DeviceId id, bool died_here) {
  const DeviceState& device = inquest.device(id);
  const std::uint64_t caught = saturating_sub(device.ooms, died_here ? 1 : 0);
  if (caught == 0 || !device.last_oom) return std::nullopt;
  Finding finding = inquest.new_finding(Kind::caught_oom, Severity::note, id);
  finding.summary = counted(caught, "out-of-memory error") + " on " + finding.device +
                    (died_here ? " caught before the last" : " caught, recovered");
  finding.advice = "nothing, if the program expects them; each one empties the cache";
  if (died_here) return finding;
  finding.where = inquest.line_of(device.last_oom->moment.site);
  finding.evidence.push_back({"Last",
                              format_size(device.last_oom->size) + " after " +
                                  counted(device.last_oom->moment.step, "step"),
                              finding.where});
  return finding;
}

}  // namespace memgauge::analysis
