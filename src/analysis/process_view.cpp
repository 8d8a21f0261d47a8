#include "analysis/process_view.hpp"

#include <algorithm>
#include <map>

#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Of the largest line. A smaller one would only distract from it.
constexpr Fraction least_listed_share{1, 20};

}  // namespace

std::vector<DeviceId> ProcessView::used_devices() const {
  std::vector<DeviceId> ids;
  for (std::size_t i = index_of(DeviceId::cpu); i < state().devices.size(); ++i) {
    if (state().devices[i].used) ids.push_back(static_cast<DeviceId>(i));
  }
  return ids;
}

const Curve& ProcessView::gauge(event::Gauge gauge) const {
  static const auto* const unread = new Curve;  // Outlives the handlers that run at exit.
  const auto at = state().gauges.find(gauge);
  return at == state().gauges.end() ? *unread : at->second;
}

std::optional<std::uint64_t> ProcessView::usable_capacity(DeviceId id) const {
  auto usable_capacity = metadata(id).number<std::uint64_t>(metadata::capacity);
  if (!usable_capacity) return std::nullopt;
  const double fraction = metadata(id).number<double>(metadata::memory_fraction).value_or(1);
  if (fraction >= 0 && fraction < 1) {
    usable_capacity = static_cast<std::uint64_t>(static_cast<double>(*usable_capacity) * fraction);
  }
  if (const auto& reading = device(id).latest_read) {
    usable_capacity = std::min(*usable_capacity, reading->level.reserved + reading->read.free);
  }
  return usable_capacity;
}

std::optional<double> ProcessView::seconds_per(std::uint64_t Sample::* clock, DeviceId id) const {
  const std::vector<Sample>& samples = device(id).curve.samples;
  if (samples.empty()) return std::nullopt;
  const Sample& last = samples.back();
  auto from = std::ranges::lower_bound(samples, last.*clock / 2, {}, clock);
  if (from == samples.end() || (*from).*clock >= last.*clock) return std::nullopt;
  return static_cast<double>(saturating_sub(last.time, from->time)) / 1e6 /
         static_cast<double>(last.*clock - (*from).*clock);
}

std::pair<std::uint64_t, std::uint64_t> ProcessView::longest_loop() const {
  if (state().cells.empty()) return {0, state().rounds};
  const auto last_of = [this](const CellRun& cell) {
    return cell.end ? cell.last_round : state().rounds;
  };
  const CellRun& longest = *std::ranges::max_element(state().cells, {}, [&](const CellRun& cell) {
    return saturating_sub(last_of(cell), cell.first_round);
  });
  return {longest.first_round, last_of(longest)};
}

double ProcessView::seconds_at(Time time) const {
  const Time start = metadata().number<Time>(metadata::recording_start).value_or(0);
  return static_cast<double>(saturating_sub(time, start)) / 1e6;
}

std::optional<SourceLine> ProcessView::line_of(SiteId site) {
  return user_code_.line_of(catalog()[site].stack);
}

StackId ProcessView::cause_of(SiteId id) {
  const Site& site = catalog()[id];
  return site.origin != StackId::none ? site.origin : site.stack;
}

bool ProcessView::runs(StackId stack, std::string_view path, std::string_view function) {
  for (; stack != StackId::none; stack = catalog()[stack].caller) {
    const Frame& frame = catalog()[stack];
    if (catalog()[frame.function].starts_with(function) &&
        user_code_.library_path_of(frame.file).starts_with(path))
      return true;
  }
  return false;
}

std::optional<SourceLine> ProcessView::exception_line() const {
  return users_line_in(metadata().text(metadata::exception_lines).value_or(""));
}

std::optional<SourceLine> ProcessView::users_line_in(std::string_view lines) const {
  for (const std::string_view entry : split(lines, '\n')) {
    const std::size_t blank = entry.find(' ');
    const auto line = parse_number<std::uint32_t>(entry.substr(0, blank));
    const std::string_view file = entry.substr(blank + 1);
    if (line && user_code_.is_users(file)) return SourceLine{user_code_.name_of(file), *line, ""};
  }
  return std::nullopt;
}

std::optional<std::string> ProcessView::module_of(SiteId site) const {
  const TextId key = catalog()[site].module;
  if (key == TextId::none) return std::nullopt;
  const auto& names = device(DeviceId::process).metadata;
  if (const auto named = names.find(key); named != names.end()) return catalog()[named->second];
  return catalog()[key].substr(catalog()[key].find(' ') + 1);
}

Place ProcessView::place_of(const Moment& moment) {
  const Site& site = catalog()[moment.site];
  Place place;
  if (!site.adopted) place.where = line_of(moment.site);
  if (moment.stage != TextId::none) place.stage = catalog()[moment.stage];
  place.step = moment.step;
  place.seconds = seconds_at(moment.time);
  place.without_gradients = site.without_gradients;
  return place;
}

std::vector<LineBytes> ProcessView::by_line(std::span<const SiteAmount> amounts) {
  struct Totals {
    std::uint64_t bytes = 0;
    std::uint64_t in_backward = 0;
    std::uint64_t workspaces = 0;
    std::map<SourceLine, std::uint64_t> inside;
    /// The highest of its sites', which a changed size or one more site seldom changes.
    std::uint64_t signature = 0;
  };
  std::map<std::optional<SourceLine>, Totals> by_line;
  for (const auto& [site, bytes] : amounts) {
    const StackId stack = cause_of(site);
    Totals& totals = by_line[user_code_.line_of(stack)];
    totals.bytes += bytes;
    const std::size_t module = std::hash<std::string>{}(module_of(site).value_or(""));
    totals.signature = std::max(totals.signature, mix(user_code_.callees_of(stack), module));
    if (catalog()[site].use == Use::workspace) totals.workspaces += bytes;
    if (catalog()[site].phase == Phase::backward) totals.in_backward += bytes;
    if (const auto inner = user_code_.package_line_of(stack)) totals.inside[*inner] += bytes;
  }
  std::vector<LineBytes> lines;
  for (const auto& [where, totals] : by_line) {
    auto& inside =
        lines
            .emplace_back(LineBytes{
                where, totals.bytes, totals.in_backward, {}, totals.signature, totals.workspaces})
            .inside;
    for (const auto& [inner, part] : totals.inside) inside.push_back({inner, part});
    std::ranges::stable_sort(inside, std::greater{}, &LibraryLine::bytes);
  }
  std::ranges::stable_sort(lines, std::greater{}, &LineBytes::bytes);
  return lines;
}

Finding ProcessView::new_finding(Kind kind, Severity severity, DeviceId device) const {
  Finding finding;
  finding.kind = kind;
  finding.severity = severity;
  finding.hostname = metadata().text(metadata::hostname).value_or("");
  finding.pid = metadata().number<std::int64_t>(metadata::pid);
  finding.rank = metadata().number<std::int64_t>(metadata::rank);
  finding.device = catalog()[device];
  return finding;
}

void list_lines(Finding& finding, const std::string& label, std::span<const LineBytes> lines) {
  constexpr std::size_t most_lines = 2;
  for (std::size_t i = 0; i < std::min(lines.size(), most_lines); ++i) {
    const LineBytes& line = lines[i];
    if (!line.where || line.bytes < least_listed_share.of(lines.front().bytes)) continue;
    finding.evidence.push_back({i == 0 ? label : "", format_size(line.bytes), line.where});
    // One call such as `trainer.train()` says little by itself.
    if (lines.size() == 1 && !line.inside.empty()) {
      finding.evidence.push_back({"", "most of it in", line.inside.front().where});
    }
  }
}

}  // namespace memgauge::analysis
