#include "api/exports.hpp"

#include <algorithm>

#include "analysis/report/focus.hpp"
#include "analysis/timeline/step_table.hpp"
#include "analysis/wording.hpp"
#include "api/timelines.hpp"
#include "formats/export/csv.hpp"
#include "formats/export/perfetto.hpp"
#include "formats/history_file.hpp"
#include "formats/recording/framing.hpp"
#include "memgauge/error.hpp"
#include "model/text.hpp"

namespace memgauge::api {
namespace {

using Processes = std::vector<const ProcessReport*>;

/// Perfetto's viewer opens a trace of this many points in seconds.
constexpr std::size_t points_in_trace = 1'000'000;
constexpr std::size_t fewest_points_in_trace = 2'000;
/// PyTorch's viewer runs out of memory on traces much longer than this.
constexpr std::uint64_t long_trace = 1'000'000;

/// The most interesting first.
Processes select(const Report& report, const Selection& selection) {
  Processes chosen;
  if (selection.pid) {
    for (const ProcessReport& process : report.processes) {
      if (process.pid == selection.pid) chosen.push_back(&process);
    }
  } else {
    for (const std::size_t i : analysis::by_interest(report))
      chosen.push_back(&report.processes[i]);
  }
  std::erase_if(chosen, [&](auto* each) { return selection.rank && each->rank != selection.rank; });
  if (!chosen.empty()) return chosen;
  if (selection.rank) throw Error("the run has no rank " + std::to_string(*selection.rank));
  throw Error(selection.pid ? "the run has no process " + std::to_string(*selection.pid)
                            : "the run has no process to export");
}

/// Calls `visit(process, progress)` in the report's order.
template <class Visit>
void for_each(Processes processes, const Progress& progress, Visit visit) {
  std::ranges::sort(processes);
  double done = 0;
  for (const ProcessReport* process : processes) {
    const double from = std::exchange(done, done + (1 / static_cast<double>(processes.size())));
    visit(*process, part_of(progress, from, done));
  }
}

std::string export_csv(const Processes& processes, formats::StepRange steps,
                       system::OutputFile& out, const Progress& progress) {
  out.write(formats::step_csv_header);
  std::uint64_t rows = 0;
  for_each(processes, progress, [&](const ProcessReport& process, const Progress& part) {
    analysis::StepTable table([&](const StepRow& row) {
      if (!steps.holds(row.step.value_or(process.steps + 1))) return;
      out.write(formats::step_csv(process, row));
      ++rows;
    });
    Watchers watchers = table.watchers();
    watchers.progress = part;
    table.finish(formats::read_history(process.recording, watchers));
  });
  return analysis::counted(rows, "row");
}

std::string export_perfetto(const Report& report, const Processes& processes,
                            system::OutputFile& out, const Progress& progress) {
  formats::PerfettoWriter trace(out);
  const std::size_t points = std::max(points_in_trace / processes.size(), fewest_points_in_trace);
  for_each(processes, progress, [&](const ProcessReport& process, const Progress& part) {
    trace.add_process(process, read_timeline(process, points, part));
  });
  for (const HostReport& host : report.hosts) trace.add_host(host, read_timeline(host, points));
  return analysis::counted(processes.size(), "process", "processes");
}

std::string export_snapshot(const Processes& processes, formats::StepRange steps,
                            system::OutputFile& out, const Progress& progress) {
  const ProcessReport& process = *processes.front();
  const std::uint64_t entries = formats::write_snapshot(process, steps, out, progress);
  std::string words = analysis::counted(entries, "entry", "entries");
  if (processes.size() > 1) {
    words += process.rank ? " of rank " + std::to_string(*process.rank) + "; --rank"
                          : " of process " + std::to_string(process.pid) + "; --pid";
    words += " chooses another";
  }
  if (entries > long_trace) words += "; if that is too many for PyTorch's viewer, use --steps";
  return words;
}

}  // namespace

std::string export_run(const Report& report, std::string_view format, const Selection& selection,
                       system::OutputFile& out, const Progress& progress) {
  const Processes processes = select(report, selection);
  const std::uint64_t steps =
      std::ranges::max(processes, {}, [](auto* each) { return each->steps; })->steps;
  if (selection.steps.first > steps + 1) {
    throw Error("the run has only " + analysis::counted(steps, "step"));
  }
  std::string words = format == "csv" ? export_csv(processes, selection.steps, out, progress)
                      : format == "perfetto"
                          ? export_perfetto(report, processes, out, progress)
                          : export_snapshot(processes, selection.steps, out, progress);
  out.commit();
  const auto lacks_detail = [](auto* each) { return each->dropped_events + each->lost_events > 0; };
  if (std::ranges::none_of(processes, lacks_detail)) return words;
  return words + "; the recording lacks the detail of some steps, as its report says";
}

void refuse_own_file(const Report& report, const std::filesystem::path& path) {
  std::error_code ignored;
  const auto is_source = [&](const ProcessReport& each) {
    return equivalent(path, each.recording, ignored);
  };
  const bool is_recording = path.extension() == formats::recording_extension ||
                            path.extension() == formats::machine_extension;
  if (is_recording || std::ranges::any_of(report.processes, is_source)) {
    throw Error(in_quotes(path.string()) + " is a recording; choose another name");
  }
}

}  // namespace memgauge::api
