#include "simulate/peak_causes.hpp"

#include "analysis/causes/causes.hpp"
#include "formats/history_file.hpp"
#include "model/fraction.hpp"
#include "simulate/fit.hpp"

namespace memgauge::simulate {
namespace {

constexpr Fraction least_share_of_cause{1, 100};

PeakCause describe_cause(analysis::ProcessView& view, const analysis::Explanation& found) {
  PeakCause cause{found.cause, found.bytes, found.where, {}, false, found.piles_up};
  for (const analysis::UnusedVariable& each : analysis::unused_variables(view, found)) {
    if (const auto assigned = view.user_code().line_of(each.assigned_at))
      cause.deletions.push_back({std::string(each.name), *assigned, each.last_use});
  }
  for (const analysis::LiveGroup& group : found.groups)
    cause.is_garbage |= group.seen.retention == event::Retention::garbage;
  return cause;
}

}  // namespace

std::vector<PeakCause> find_peak_causes(const Report& report) {
  const auto [process, device] = fullest_device(report);
  if (device == nullptr) return {};
  const History history = formats::read_history(process->recording);
  analysis::ProcessView view(history);
  std::vector<PeakCause> causes;
  for (const DeviceId id : view.used_devices()) {
    if (view.catalog()[id] != device->device) continue;
    const auto at_failure =
        report.outcome == Outcome::device_oom ? analysis::live_at_failure(view, id) : std::nullopt;
    const analysis::LiveMemory live = at_failure ? *at_failure : analysis::live_at_peak(view, id);
    for (const analysis::Explanation& found : analysis::find_causes(view, live)) {
      if (found.bytes >= least_share_of_cause.of(live.bytes))
        causes.push_back(describe_cause(view, found));
    }
  }
  return causes;
}

}  // namespace memgauge::simulate
