#include <algorithm>
#include <array>

#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t default_prefetch_factor = 2;
/// Of the process's peak resident memory.
constexpr Fraction least_queued_share{1, 10};
constexpr std::uint64_t least_queued_bytes = 64 * mib;

bool is_from_loader(ProcessView& view, SiteId site) {
  const StackId stack = view.catalog()[site].stack;
  return view.runs(stack, "torch/utils/data/_utils/pin_memory.py") ||
         view.runs(stack, "torch/multiprocessing/reductions.py");
}

const event::Held* deepest_loader(const ProcessView& view) {
  const event::Held* deepest = nullptr;
  for (const auto& [name, readings] : view.state().host_holders) {
    const event::Held& held = readings.latest;
    if (held.how == event::Hold::loader &&
        (deepest == nullptr || held.most_items > deepest->most_items))
      deepest = &held;
  }
  return deepest;
}

}  // namespace

bool is_of_batches(ProcessView& view, const Growth& growth) {
  return !growth.sites.empty() &&
         is_from_loader(view, std::ranges::max(growth.sites, {}, &SiteAmount::second).first);
}

bool is_loaders_queue(ProcessView& view, const Growth& growth) {
  if (!growth.holder || !is_of_batches(view, growth)) return false;
  const std::string& holder = view.catalog()[growth.holder->name];
  return std::ranges::any_of(
      std::array{"._data_queue", "._task_info", "out_queue."},
      [&holder](const char* name) { return holder.find(name) != std::string::npos; });
}

std::optional<Finding> find_prefetch(ProcessView& view, DeviceId device, bool has_grown) {
  const event::Held* const loader = deepest_loader(view);
  const std::uint64_t batches = loader == nullptr ? 0 : loader->most_items.value_or(0);
  const std::uint64_t factor = batches == 0 || loader->items == 0 ? 0 : batches / loader->items;
  if (is_accelerator(device) || (factor <= default_prefetch_factor && !has_grown))
    return std::nullopt;
  std::uint64_t bytes = 0;
  for (const auto& [site, part] : sites_at_peak(view, device))
    bytes += is_from_loader(view, site) ? part : 0;
  if (bytes < std::max(least_queued_bytes,
                       least_queued_share.of(view.device(DeviceId::host).peak.allocated)))
    return std::nullopt;
  Finding finding = view.new_finding(Kind::waste, Severity::note, device);
  finding.cause = Cause::prefetch;
  finding.bytes_at_stake = bytes;
  finding.summary = "a DataLoader keeps " + format_size(bytes) + " of batches waiting in " +
                    (device == DeviceId::pinned ? "pinned" : "shared") +
                    " memory; that is not a leak, since it stops growing";
  finding.advice = factor == 0 || factor > default_prefetch_factor
                       ? "lower prefetch_factor to 2, or use fewer workers"
                       : "use fewer workers, or prefetch_factor=1";
  if (factor == 0) return finding;
  finding.holder = view.catalog()[loader->name];
  finding.evidence.push_back({"Why", "it loads " + counted(factor, "batch", "batches") +
                                         " ahead for each of " + counted(loader->items, "worker")});
  finding.where = view.user_code().line_of(loader->kept_at);
  if (finding.where) finding.evidence.push_back({"Change", "", finding.where});
  return finding;
}

}  // namespace memgauge::analysis
