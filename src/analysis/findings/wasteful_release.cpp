#include <algorithm>
#include <map>

#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t fewest_calls = 10;
/// Less often than once in this many steps, the cost is only worth a note.
constexpr std::uint64_t longest_wasteful_interval = 10;
/// A call that returns no segment costs next to nothing.
constexpr Fraction least_segments_per_call{1, 2};
/// Of the GPU. Above it, the release may be what keeps the job alive.
constexpr Fraction near_limit_share{3, 4};

DeviceId busiest_gpu(const ProcessView& view) {
  DeviceId busiest = DeviceId::process;
  for (const DeviceId id : view.used_devices()) {
    if (is_accelerator(id) &&
        view.device(id).segments_added >= view.device(busiest).segments_added) {
      busiest = id;
    }
  }
  return busiest;
}

/// PyTorch also empties the cache by itself: in C++ after each search of `cudnn.benchmark`, and in
/// Python before it captures a graph. The program has no such call to remove.
bool is_programs_release(const ProcessView& view, const Site& site) {
  if (site.stack == StackId::none) return site.phase == Phase::none;  // A C++ program.
  const Catalog& catalog = view.catalog();
  const Frame& call = catalog[site.stack];
  if (catalog[call.function] != "empty_cache") return false;
  // That function is in torch/cuda/ or torch/accelerator/.
  constexpr std::string_view package = "/torch/";
  const std::string_view file = catalog[call.file];
  const std::size_t at = file.rfind(package);
  return at == std::string_view::npos ||
         !catalog[catalog[call.caller].file].starts_with(file.substr(0, at + package.size()));
}

}  // namespace

std::optional<Finding> find_wasteful_release(ProcessView& view) {
  const LedgerState& state = view.state();
  std::map<std::optional<SourceLine>, Releases> by_line;
  for (const auto& [site, releases] : state.releases) {
    if (!is_programs_release(view, view.catalog()[site])) continue;
    Releases& sum = by_line[view.line_of(site)];
    sum = {sum.calls + releases.calls, sum.microseconds + releases.microseconds,
           sum.segments + releases.segments, sum.bytes + releases.bytes};
  }
  const auto worst =
      std::ranges::max_element(by_line, {}, [](const auto& at) { return at.second.segments; });
  if (worst == by_line.end()) return std::nullopt;
  const auto& [where, releases] = *worst;
  if (releases.calls < fewest_calls ||
      releases.segments < least_segments_per_call.of(releases.calls))
    return std::nullopt;

  const DeviceId id = busiest_gpu(view);
  const DeviceState& device = view.device(id);
  std::optional<std::uint64_t> usable_capacity = view.usable_capacity(id);
  if (const auto& reading = device.fullest; usable_capacity && reading) {
    usable_capacity = std::min(*usable_capacity, reading->level.reserved + reading->read.free);
  }
  if (!usable_capacity || device.peak.reserved > near_limit_share.of(*usable_capacity) ||
      device.retries > 0)
    return std::nullopt;

  const std::uint64_t steps = state.steps > 0 ? state.steps : state.rounds;
  const bool is_frequent = releases.calls >= steps / longest_wasteful_interval;
  Finding finding = view.new_finding(Kind::wasteful_release,
                                     is_frequent ? Severity::warning : Severity::note, id);
  finding.where = where;
  finding.summary = "empty_cache() ran " + counted(releases.calls, "time") + ", though " +
                    finding.device + " was never more than " +
                    percent(device.peak.reserved, *usable_capacity) + " full";
  finding.advice = "remove the call, or use memgauge.release_cache(when=\"pressure\")";
  finding.evidence.push_back({"Called at", "", where});
  finding.evidence.push_back(
      {"Cost",
       counted(device.segments_added, "cudaMalloc call") + " instead of about " +
           grouped(saturating_sub(device.segments_added + (releases.segments / releases.calls),
                                  releases.segments))});
  if (!view.metadata().has(metadata::is_virtual)) {
    finding.evidence.push_back({"", format_duration(releases.microseconds) + " in the calls, and " +
                                        format_duration(device.driver_microseconds) +
                                        " in allocating"});
  }
  finding.evidence.push_back(
      {"Why", "empty_cache() frees no tensors, so without it the peak would still be " +
                  format_size(device.peak.allocated)});
  return finding;
}

}  // namespace memgauge::analysis
