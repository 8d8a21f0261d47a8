#include "analysis/compare/diff.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <set>

#include "analysis/line_matching.hpp"
#include "analysis/outcome.hpp"
#include "analysis/wording.hpp"
#include "memgauge/error.hpp"
#include "model/category.hpp"
#include "model/ids.hpp"

namespace memgauge::analysis {
namespace {

struct Side {
  const ProcessReport* process = nullptr;
  const DeviceReport* device = nullptr;
};
/// A rank, with 0 for none, and a device.
using DeviceKey = std::pair<std::int64_t, std::string>;
using Amounts = std::map<std::string, std::uint64_t>;

/// Of a rank's restarts, the one with the highest peak stands for it. A process's only GPU is
/// "the GPU", whatever its number.
std::map<DeviceKey, Side> devices_by_key(const Report& report) {
  std::map<DeviceKey, Side> tasks;
  for (const ProcessReport& process : report.processes) {
    if (process.role != Role::main) continue;
    const auto is_gpu = [](const DeviceReport& device) { return device.device != "cpu"; };
    const bool has_one_gpu = std::ranges::count_if(process.devices, is_gpu) == 1;
    for (const DeviceReport& device : process.devices) {
      const bool is_first = is_gpu(device) && (has_one_gpu || &device == process.devices.data());
      Side& side = tasks[{process.rank.value_or(0), is_first ? "" : device.device}];
      if (side.device == nullptr || device.peak_allocated > side.device->peak_allocated) {
        side = {&process, &device};
      }
    }
  }
  return tasks;
}

template <class Item, class Bytes>
void sort_by_change(std::vector<Item>& items, Bytes bytes_of) {
  std::ranges::stable_sort(items, std::greater{}, [&](const Item& item) {
    const Change& change = std::invoke(bytes_of, item);
    return std::pair(std::abs(change.growth()), change.after.value_or(0));
  });
}

Amounts categories_of(const Side& side) {
  Amounts amounts;
  if (const auto& categories = side.device->at_peak.categories) {
    const Parts parts = parts_of(*categories);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      amounts[std::string(category_keys.at(i))] = parts.at(i);
    }
  }
  return amounts;
}

std::optional<std::uint64_t> workspaces_of(const Side& side) {
  if (side.device == nullptr || !side.device->at_peak.categories) return std::nullopt;
  return side.device->at_peak.workspaces;
}

Amounts stages_of(const Side& side) {
  Amounts amounts;
  for (const StageReport& stage : side.process->stages) {
    if (stage.device == side.device->device) amounts[stage.name] = stage.peak;
  }
  return amounts;
}

Amounts modules_of(const Side& side) {
  Amounts amounts;
  for (const auto& [name, bytes] : side.device->at_peak.modules) {
    if (name) amounts[*name] = bytes;
  }
  return amounts;
}

std::vector<Change> changes_in(Amounts (*amounts_of)(const Side&), const Side& before,
                               const Side& after) {
  std::map<std::string, Change> by_name;
  if (before.device != nullptr) {
    for (const auto& [name, bytes] : amounts_of(before)) by_name[name].before = bytes;
  }
  if (after.device != nullptr) {
    for (const auto& [name, bytes] : amounts_of(after)) by_name[name].after = bytes;
  }
  std::vector<Change> changes;
  changes.reserve(by_name.size());
  for (const auto& [name, change] : by_name) changes.push_back({name, change.before, change.after});
  sort_by_change(changes, std::identity{});
  return changes;
}

DeviceDiff compare(const Side& before, const Side& after) {
  DeviceDiff diff;
  std::span<const LineBytes> old_lines;
  std::span<const LineBytes> new_lines;
  if (before.device != nullptr) {
    diff.rank = before.process->rank;
    diff.device = before.device->device;
    diff.peak_allocated.before = before.device->peak_allocated;
    diff.peak_reserved.before = before.device->peak_reserved;
    old_lines = before.device->at_peak.lines;
  }
  if (after.device != nullptr) {
    diff.rank = after.process->rank;
    diff.device = after.device->device;
    diff.peak_allocated.after = after.device->peak_allocated;
    diff.peak_reserved.after = after.device->peak_reserved;
    new_lines = after.device->at_peak.lines;
  }
  diff.categories = changes_in(categories_of, before, after);
  diff.workspaces = {"", workspaces_of(before), workspaces_of(after)};
  diff.stages = changes_in(stages_of, before, after);
  diff.modules = changes_in(modules_of, before, after);
  diff.lines = match_lines(old_lines, new_lines);
  sort_by_change(diff.lines, &LineChange::bytes);
  return diff;
}

std::optional<std::uint64_t> highest_rss(const Report& report) {
  std::optional<std::uint64_t> highest;
  for (const ProcessReport& process : report.processes) {
    if (process.role == Role::main) highest = std::max(highest, process.peak_rss);
  }
  return highest;
}

/// The first of each kind.
std::vector<Finding> findings_only_in(const Report& report, const Report& other) {
  std::set<Kind> seen;
  for (const Finding& finding : other.findings) {
    if (finding.severity != Severity::note) seen.insert(finding.kind);
  }
  std::vector<Finding> found;
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::note && seen.insert(finding.kind).second) {
      found.push_back(finding);
    }
  }
  return found;
}

/// What makes the comparison less than fair.
void add_notices(const Report& before, const Report& after, Diff& diff) {
  if (is_snapshot(before) != is_snapshot(after)) {
    diff.notices.emplace_back("only one of the runs is a snapshot, whose categories are estimates");
  } else if (before.is_virtual != after.is_virtual) {
    diff.notices.emplace_back("only one of the runs was on the virtual GPU");
  }
  for (const auto& [report, which] : {std::pair(&before, "first"), std::pair(&after, "second")}) {
    if (const std::string_view why = why_partial(*report); !why.empty()) {
      diff.notices.push_back(std::string("the ") + which + " run " + std::string(why) +
                             ": its peak may be too low");
    }
  }
}

}  // namespace

Diff compare(const Report& before, const Report& after) {
  std::map<DeviceKey, std::pair<Side, Side>> pairs;
  for (const auto& [key, side] : devices_by_key(before)) pairs[key].first = side;
  if (pairs.empty()) throw Error("the first run has no tensors to compare");
  const auto new_devices = devices_by_key(after);
  if (new_devices.empty()) throw Error("the second run has no tensors to compare");
  for (const auto& [key, side] : new_devices) pairs[key].second = side;

  Diff diff;
  diff.outcome_before = before.outcome;
  diff.outcome_after = after.outcome;
  diff.complete = before.complete && after.complete;
  diff.why_after_is_partial = why_partial(after);
  for (const auto& [key, sides] : pairs) {
    diff.devices.push_back(compare(sides.first, sides.second));
  }
  sort_by_change(diff.devices, &DeviceDiff::peak_allocated);
  std::ranges::stable_partition(diff.devices, [](auto& each) { return each.device != "cpu"; });
  diff.peak_rss = {"", highest_rss(before), highest_rss(after)};
  diff.new_findings = findings_only_in(after, before);
  diff.gone_findings = findings_only_in(before, after);
  add_notices(before, after, diff);
  const auto is_one_sided = [](const DeviceDiff& device) {
    return !device.peak_allocated.before || !device.peak_allocated.after;
  };
  std::ranges::stable_partition(
      diff.devices, [&](auto& each) { return each.device != "cpu" && !is_one_sided(each); });
  const auto is_unpaired = [&](auto& each) { return each.device != "cpu" && is_one_sided(each); };
  if (const auto odd = std::ranges::find_if(diff.devices, is_unpaired); odd != diff.devices.end()) {
    diff.is_like_for_like = false;
    diff.notices.push_back("the runs differ in their ranks or GPUs: only the " +
                           std::string(odd->peak_allocated.after ? "second" : "first") + " has " +
                           odd->device +
                           (odd->rank ? " of rank " + std::to_string(*odd->rank) : ""));
  }
  return diff;
}

}  // namespace memgauge::analysis
