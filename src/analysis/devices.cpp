#include "analysis/devices.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/fact_reader.hpp"
#include "analysis/user_code.hpp"
#include "model/facts.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

auto listing_order(const std::string& device) {
  const std::size_t colon = device.rfind(':');
  return std::tuple(device == "host", device == "cpu", device.substr(0, colon), device.size(),
                    device);
}

bool has_reserved(const History& history, DeviceId id) {
  return id != DeviceId::cpu && id != DeviceId::host &&
         !FactReader(history, id).with_prefix(fact::unknown_prefix).contains("reserved");
}

Breakdown break_down(const DriverView& view, const FactReader& facts) {
  // Each part is clipped to what is left, so that the parts sum even where WSL spills to the host.
  Breakdown parts;
  std::uint64_t left = parts.total = view.read.total;
  const auto take = [&left](std::uint64_t wanted) {
    const std::uint64_t taken = std::min(wanted, left);
    left -= taken;
    return taken;
  };
  const std::uint64_t reserved = std::max(view.level.reserved, view.level.allocated);
  parts.free = take(view.read.free);
  parts.tensors = take(view.level.allocated);
  parts.cache = take(reserved - view.level.allocated);
  parts.outside = left;
  parts.step = view.step;
  parts.unified = facts.has(fact::unified);
  if (view.read.own) {
    parts.context = take(saturating_sub(*view.read.own, reserved));
    parts.other_processes = left;
  } else {
    parts.unknown["context"] = parts.unknown["other_processes"] =
        facts.with_prefix(fact::unknown_prefix)["own"];
  }
  return parts;
}

class DeviceDescriber {
 public:
  explicit DeviceDescriber(const History& history)
      : history_(&history),
        user_code_(history),
        start_(FactReader(history, DeviceId::process)
                   .number<Time>(fact::recording_start)
                   .value_or(0)) {}

  DeviceReport describe(DeviceId id) {
    const DeviceState& state = history_->ledger.device(id);
    const FactReader facts(*history_, id);
    DeviceReport report;
    report.device = history_->catalog[id];
    report.name = facts.text(fact::name);
    report.source = facts.text(fact::source).value_or("hooks");
    report.capacity = facts.number<std::uint64_t>(fact::capacity);
    report.events = state.events;
    report.allocated = state.now.allocated;
    report.peak_allocated = state.peak.allocated;
    report.ooms = state.ooms;
    report.retries = state.retries;
    report.memory_fraction = facts.number<double>(fact::memory_fraction);
    report.unknown = facts.with_prefix(fact::unknown_prefix);
    report.estimates = facts.with_prefix(fact::estimate_prefix);
    if (report.device.starts_with("cuda:")) {
      report.cache_releases = history_->ledger.state().cache_releases;
      report.allocator_settings =
          FactReader(*history_, DeviceId::process).text(fact::allocator_settings);
    }
    if (has_reserved(*history_, id)) {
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
    if (const auto& oom = state.last_oom) {
      report.last_oom = {place_of(oom->moment), oom->size, oom->level.allocated,
                         oom->level.reserved, oom->device_free};
    }
    report.unknown.erase("own");
    if (state.fullest) {
      report.breakdown = break_down(*state.fullest, facts);
      report.unknown.erase("breakdown");
    } else {
      report.unknown.try_emplace("breakdown", "no driver was read for this device");
    }
    report.at_peak = describe_peak(id, report.source != "counters");
    return report;
  }

 private:
  Place place_of(const Moment& moment) {
    const Site& site = history_->catalog[moment.site];
    Place place;
    place.where = user_code_.line_of(site.stack);
    if (site.stage != TextId::none) place.stage = history_->catalog[site.stage];
    place.step = moment.step;
    place.seconds = static_cast<double>(saturating_sub(moment.time, start_)) / 1e6;
    place.without_gradients = site.without_gradients;
    return place;
  }

  PeakReport describe_peak(DeviceId id, bool has_blocks) {
    const DeviceState& device = history_->ledger.device(id);
    PeakReport peak;
    peak.place = place_of(device.peak_moment);
    peak.unknown["categories"] = "memgauge does not sort memory into categories";
    if (!has_blocks) {
      peak.unknown["lines"] = "counters do not say where memory was allocated";
      return peak;
    }
    const LedgerState& state = history_->ledger.state();
    std::map<std::optional<SourceLine>, std::uint64_t> by_line;
    std::map<std::optional<SourceLine>, std::map<SourceLine, std::uint64_t>> by_package_line;
    std::uint64_t seen = 0;
    for (std::size_t i = 0; i < state.sites.size(); ++i) {
      const std::uint64_t bytes = bytes_at_peak(state, state.sites[i]);
      if (state.sites[i].device != id || bytes == 0) continue;
      const StackId stack = history_->catalog[static_cast<SiteId>(i)].stack;
      const auto line = user_code_.line_of(stack);
      by_line[line] += bytes;
      if (const auto inner = user_code_.package_line_of(stack))
        by_package_line[line][*inner] += bytes;
      seen += bytes;
    }
    if (seen < device.peak.allocated) by_line[std::nullopt] += device.peak.allocated - seen;
    for (const auto& [where, bytes] : by_line) {
      auto& inside = peak.lines.emplace_back(LineBytes{where, bytes, {}}).inside;
      for (const auto& [inner, part] : by_package_line[where]) inside.push_back({inner, part});
      std::ranges::stable_sort(inside, std::greater{}, &LibraryLine::bytes);
    }
    std::ranges::stable_sort(peak.lines, std::greater{}, &LineBytes::bytes);
    return peak;
  }

  const History* history_;
  UserCode user_code_;
  Time start_;
};

}  // namespace

std::vector<DeviceReport> describe_devices(const History& history) {
  DeviceDescriber describer(history);
  std::vector<DeviceReport> reports;
  const auto& devices = history.ledger.state().devices;
  for (std::size_t i = index_of(DeviceId::cpu); i < devices.size(); ++i) {
    if (devices[i].used) reports.push_back(describer.describe(static_cast<DeviceId>(i)));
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
                        FactReader(history, device).text(fact::source) == "counters")) {
        continue;
      }
      const Span& span = figures.highest;
      rows.emplace_back(
          totals.order,
          StageReport{
              history.catalog[name], history.catalog[device], automatic, totals.calls,
              span.peak.allocated,
              has_reserved(history, device) ? std::optional(span.peak.reserved) : std::nullopt,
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
