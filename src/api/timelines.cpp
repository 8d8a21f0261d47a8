#include "api/timelines.hpp"

#include <algorithm>
#include <set>

#include "analysis/report/focus.hpp"
#include "analysis/timeline/timeline_builder.hpp"
#include "formats/history_file.hpp"
#include "memgauge/error.hpp"

namespace memgauge::api {
namespace {

constexpr std::size_t most_processes = 8;
constexpr std::size_t points_on_page = 32'000;
constexpr std::size_t points_in_cell = 1'200;
constexpr std::size_t points_of_host = 8'000;

/// Reads as far as is needed to see what the first steps' blocks turn out to be.
analysis::UsePredictor learn_uses(const ProcessReport& process) {
  constexpr std::uint64_t most_events = 4'000'000;
  constexpr std::uint64_t most_steps = 8;
  struct StopReading : std::exception {};
  analysis::UsePredictor uses;
  std::uint64_t events = 0;
  try {
    formats::read_history(process.recording, {[&](const History& history, const Event& event) {
                            uses.learn(history, event);
                            const std::uint64_t steps = history.ledger.state().steps;
                            if (++events > most_events || steps > most_steps) throw StopReading();
                          }});
  } catch (const StopReading&) {
    return uses;
  }
  return uses;
}

Timeline follow(const std::string& file, analysis::TimelineBuilder builder,
                const Progress& progress) {
  Watchers watchers = builder.watchers();
  watchers.progress = progress;
  const History history = formats::read_history(file, watchers);
  return std::move(builder).finish(history);
}

/// For the page, which gives leaks a colour of their own.
Timeline read_with_leaks(const Report& report, const ProcessReport& process,
                         std::size_t most_points, const Progress& progress) {
  analysis::LeakedSites leaks;
  if (std::ranges::any_of(report.findings, analysis::reports_leak)) {
    leaks = {formats::read_latest_history(process.recording), process};
  }
  return follow(process.recording, {process, learn_uses(process), most_points, std::move(leaks)},
                progress);
}

}  // namespace

Timeline read_timeline(const ProcessReport& process, std::size_t most_points,
                       const Progress& progress) {
  return follow(process.recording, {process, learn_uses(process), most_points}, progress);
}

Timeline read_timeline(const HostReport& host, std::size_t most_points) {
  const ProcessReport none;
  return follow(host.recording, {none, {}, most_points}, {});
}

Timelines read_small_timeline(const Report& report) {
  Timelines timelines;
  if (!report.focus) return timelines;
  timelines.processes.push_back(
      read_with_leaks(report, report.processes.at(*report.focus), points_in_cell, {}));
  for (Series& series : timelines.processes.front().series) {
    series.flame.clear();
    series.map_at_peak = series.map_at_failure = std::nullopt;
  }
  return timelines;
}

Timelines read_timelines(const Report& report, const Progress& progress) {
  std::vector<std::size_t> chosen = analysis::by_interest(report);
  chosen.resize(std::min(chosen.size(), most_processes));
  std::ranges::sort(chosen);
  Timelines timelines;
  const auto attempt = [&](std::vector<Timeline>& list, std::size_t index, auto read) {
    try {
      list.emplace_back(read()).index = index;
    } catch (const Error& error) {
      timelines.notices.push_back(std::string("no timeline: ") + error.what());
    }
  };
  const auto count = static_cast<double>(chosen.size());
  double done = 0;
  std::set<std::string_view> hostnames;
  for (const std::size_t index : chosen) {
    const ProcessReport& process = report.processes[index];
    hostnames.insert(process.hostname);
    const double from = std::exchange(done, done + (1 / count));
    attempt(timelines.processes, index, [&] {
      return read_with_leaks(report, process, points_on_page / chosen.size(),
                             part_of(progress, from, done));
    });
  }
  for (std::size_t index = 0; index < report.hosts.size(); ++index) {
    const HostReport& host = report.hosts[index];
    if (hostnames.erase(host.hostname) == 0) continue;
    attempt(timelines.hosts, index, [&] { return read_timeline(host, points_of_host); });
  }
  return timelines;
}

}  // namespace memgauge::api
