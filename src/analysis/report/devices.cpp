#include "analysis/report/devices.hpp"

#include <algorithm>
#include <tuple>

#include "analysis/failure.hpp"
#include "analysis/peak.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

auto listing_order(const std::string& device) {
  const std::size_t colon = device.rfind(':');
  return std::tuple(device == "host", device == "cpu", device.substr(0, colon), device.size(),
                    device);
}

bool has_reserved(const MetadataReader& metadata, DeviceId id) {
  return is_accelerator(id) && !metadata.has(std::string(metadata::unknown_prefix) + "reserved");
}

Breakdown break_down(const DriverView& reading, const MetadataReader& metadata) {
  // Each part is clipped to what is left, so that the parts sum even where WSL spills to the host.
  Breakdown parts;
  std::uint64_t left = parts.total = reading.read.total;
  const auto take = [&left](std::uint64_t wanted) {
    const std::uint64_t taken = std::min(wanted, left);
    left -= taken;
    return taken;
  };
  const std::uint64_t reserved = std::max(reading.level.reserved, reading.level.allocated);
  parts.free = take(reading.read.free);
  parts.tensors = take(reading.level.allocated);
  parts.cache = take(reserved - reading.level.allocated);
  parts.outside = left;
  parts.step = reading.step;
  parts.unified = metadata.has(metadata::unified);
  if (reading.read.own) {
    parts.context = take(saturating_sub(*reading.read.own, reserved));
    parts.other_processes = left;
  } else {
    parts.unknown["context"] = parts.unknown["other_processes"] =
        metadata.with_prefix(metadata::unknown_prefix)["own"];
  }
  return parts;
}

std::optional<AfterSteps> range_after_steps(const Curve& curve, std::uint64_t steps) {
  std::optional<AfterSteps> range;
  for (const Sample& sample : curve.samples) {
    if (sample.step <= steps / 2) continue;
    const AfterSteps so_far = range.value_or(AfterSteps{sample.low, sample.low});
    range = {std::min(so_far.lowest, sample.low), std::max(so_far.highest, sample.low)};
  }
  return range;
}

std::vector<TrendPoint> trend_of(const ProcessView& view, const Curve& curve) {
  constexpr std::size_t most_points = 32;
  const std::size_t stride = (curve.samples.size() + most_points - 1) / most_points;
  std::vector<TrendPoint> trend;
  for (std::size_t i = 0; i < curve.samples.size(); ++i) {
    const Sample& sample = curve.samples[i];
    if (i % stride == 0) trend.push_back({0, 0, sample.low, 0});
    trend.back() = {view.seconds_at(sample.time), sample.step,
                    std::min(trend.back().allocated, sample.low),
                    std::max(trend.back().peak, sample.high)};
  }
  return trend;
}

DeviceReport describe_device(ProcessView& view, DeviceId id) {
  const DeviceState& state = view.device(id);
  const MetadataReader metadata = view.metadata(id);
  DeviceReport report;
  report.device = view.catalog()[id];
  report.name = metadata.text(metadata::name);
  report.source = metadata.text(metadata::source).value_or("hooks");
  report.capacity = metadata.number<std::uint64_t>(metadata::capacity);
  report.events = state.events;
  report.allocated = state.now.allocated;
  report.peak_allocated = state.peak.allocated;
  report.ooms = state.ooms;
  report.retries = state.retries;
  report.segments_allocated = state.segments_added;
  report.after_steps = range_after_steps(state.curve, view.state().steps);
  report.trend = trend_of(view, state.curve);
  if (state.latest_read) report.device_free = state.latest_read->read.free;
  report.memory_fraction = metadata.number<double>(metadata::memory_fraction);
  report.unknown = metadata.with_prefix(metadata::unknown_prefix);
  report.estimates = metadata.with_prefix(metadata::estimate_prefix);
  if (report.device.starts_with("cuda:")) {
    report.cache_releases = view.state().cache_releases;
    report.allocator_settings = view.metadata().text(metadata::allocator_settings);
  }
  if (has_reserved(metadata, id)) {
    report.reserved = state.now.reserved;
    report.peak_reserved = state.peak.reserved;
  } else {
    report.unknown.try_emplace("reserved", "CPU tensors come straight from malloc");
    report.unknown["peak_reserved"] = report.unknown["reserved"];
  }
  if (!report.capacity) {
    report.unknown.try_emplace("capacity", id == DeviceId::cpu
                                               ? "CPU tensors share the host's memory"
                                               : "the device did not report its size");
  }
  report.last_oom = describe_failure(view, id);
  report.room =
      report.last_oom ? usable_capacity_at(view, id, *report.last_oom) : view.usable_capacity(id);
  report.unknown.erase("own");
  if (state.fullest) {
    report.breakdown = break_down(*state.fullest, metadata);
    report.unknown.erase("breakdown");
  } else {
    report.unknown.try_emplace("breakdown", "no driver was read for this device");
  }
  report.at_peak = describe_memory(view, live_at_peak(view, id));
  if (const auto live = live_at_failure(view, id)) report.at_failure = describe_memory(view, *live);
  return report;
}

}  // namespace

std::vector<DeviceReport> describe_devices(ProcessView& view) {
  std::vector<DeviceReport> reports;
  for (const DeviceId id : view.used_devices()) {
    if (id != DeviceId::pinned) reports.push_back(describe_device(view, id));
  }
  std::ranges::sort(reports, {}, [](const DeviceReport& r) { return listing_order(r.device); });
  return reports;
}

std::vector<StageReport> describe_stages(const History& history) {
  const auto& stages = history.ledger.state().stages;
  std::vector<std::pair<std::uint64_t, StageReport>> rows;
  for (const auto& [key, totals] : stages) {
    const auto [name, automatic] = key;
    if (name == TextId::none) continue;
    if (automatic && stages.contains({name, false})) continue;  // The user's own stage wins.
    for (const auto& [device, figures] : totals.devices) {
      // Phases begin inside hooks, which can read neither /proc nor counters.
      if (automatic && (device == DeviceId::host ||
                        MetadataReader(history, device).text(metadata::source) == "counters")) {
        continue;
      }
      const Span& span = figures.highest;
      rows.emplace_back(
          totals.order,
          StageReport{history.catalog[name], history.catalog[device], automatic, totals.calls,
                      span.peak.allocated,
                      has_reserved({history, device}, device) ? std::optional(span.peak.reserved)
                                                              : std::nullopt,
                      span.begin, span.end, static_cast<std::int64_t>(span.end - span.begin),
                      figures.retained, figures.most_retained});
    }
  }
  std::ranges::sort(rows, {}, [](const auto& row) {
    return std::pair(row.first, listing_order(row.second.device));
  });
  std::vector<StageReport> reports;
  reports.reserve(rows.size());
  for (auto& [order, report] : rows) reports.push_back(std::move(report));
  return reports;
}

}  // namespace memgauge::analysis
