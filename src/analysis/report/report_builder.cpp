#include "analysis/report/report_builder.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "analysis/findings/findings.hpp"
#include "analysis/findings/rank_imbalance.hpp"
#include "analysis/metadata_reader.hpp"
#include "analysis/outcome.hpp"
#include "analysis/process_roles.hpp"
#include "analysis/report/caveats.hpp"
#include "analysis/report/cells.hpp"
#include "analysis/report/devices.hpp"
#include "analysis/report/focus.hpp"
#include "analysis/report/host.hpp"
#include "analysis/wording.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

/// Stretches of dropped steps, so that the notice stays short.
constexpr int most_listed_gaps = 8;

void describe_host_memory(const ProcessView& view, ProcessReport& process) {
  if (const DeviceState& host = view.device(DeviceId::host); host.used) {
    process.rss = host.now.allocated;
    process.peak_rss = host.peak.allocated;
    process.skipped_host =
        view.metadata().number<std::uint64_t>(metadata::skipped_host_bytes).value_or(0);
  } else {
    process.unknown.try_emplace("peak_rss", "the process's memory could not be read");
  }
  if (const Curve& unshared = view.gauge(event::Gauge::unshared); !unshared.samples.empty()) {
    process.peak_unshared = std::ranges::max(unshared.samples, {}, &Sample::high).high;
  } else {
    process.unknown["peak_unshared"] = "it is read only for forked processes";
  }
  if (const Curve& free = view.gauge(event::Gauge::malloc_free); !free.samples.empty()) {
    process.malloc_free = free.latest;
  } else {
    process.unknown["malloc_free"] = "malloc was not asked, or is not glibc's";
  }
  if (const DeviceState& pinned = view.device(DeviceId::pinned); pinned.used) {
    process.pinned = {pinned.peak.allocated, pinned.now.allocated, pinned.requested};
  }
}

ProcessReport describe_process(History& history, ProcessView& view) {
  const MetadataReader metadata(history, DeviceId::process);
  const LedgerState& state = history.ledger.state();
  const Time start = metadata.number<Time>(metadata::recording_start).value_or(0);
  ProcessReport process;
  process.pid = metadata.number<std::int64_t>(metadata::pid).value_or(0);
  process.parent_pid = metadata.number<std::int64_t>(metadata::parent_pid).value_or(0);
  process.hostname = metadata.text(metadata::hostname).value_or("");
  process.program = metadata.text(metadata::program).value_or("");
  process.recording = history.name;
  process.rank = metadata.number<std::int64_t>(metadata::rank);
  process.attempts = process.attempt =
      1 + metadata.number<std::uint32_t>(metadata::restarts).value_or(0);
  process.outcome = outcome_of(history);
  process.exit_code = metadata.number<int>(metadata::exit_code);
  process.exception = metadata.text(metadata::exception);
  process.started =
      static_cast<double>(metadata.number<Time>(metadata::clock_start).value_or(0) + start) / 1e6;
  process.seconds = view.seconds_at(state.time);
  process.steps = state.steps;
  const std::vector<DeviceId> devices = view.used_devices();
  process.seconds_per_step =
      view.seconds_per(&Sample::step, devices.empty() ? DeviceId::host : devices.back());
  process.is_snapshot = metadata.text(metadata::source) == "snapshot";
  process.lost_events = history.lost_events;
  process.dropped_events = history.dropped_events;
  process.unknown = metadata.with_prefix(metadata::unknown_prefix);
  describe_host_memory(view, process);
  for (const OpenStage& open : state.open_stages) {
    // A last forward pass has no edge to end it.
    if (open.entry.name == TextId::none ||
        (open.entry.automatic && process.outcome == Outcome::finished))
      continue;
    process.open_stages.push_back(history.catalog[open.entry.name]);
  }
  history.ledger.end_open_stages();
  process.devices = describe_devices(view);
  process.stages = describe_stages(history);
  describe_cells(view, process);
  return process;
}

bool was_warned_while_recording(const ProcessView& view) {
  const auto when = view.metadata().number<Time>(metadata::was_warned);
  return when && (when == 1 || view.seconds_at(*when) > 0);
}

/// Among equals, the process that failed first comes first: the others may only have followed it.
void sort_findings(Report& report) {
  const std::optional<FirstFailure>& first = report.first_failure;
  std::ranges::stable_sort(report.findings, {}, [&first](const Finding& finding) {
    const bool failed_first = finding.severity == Severity::error && first &&
                              finding.pid == first->pid && finding.hostname == first->hostname;
    const bool is_forecast =
        finding.kind == Kind::host_limit && finding.severity != Severity::error;
    return std::tuple(finding.severity, !failed_first, is_forecast, finding.fail_step, finding.kind,
                      finding.rank, finding.device);
  });
}

}  // namespace

void ReportBuilder::add(History history, const std::optional<ReplayResult>& replayed) {
  report_.is_virtual |= MetadataReader(history, DeviceId::process).has(metadata::is_virtual);
  add_notices(history);
  add_gaps(history);
  ProcessView view(history);
  ProcessReport& process = report_.processes.emplace_back(describe_process(history, view));
  const bool is_harmed = history.truncated || history.damaged_places > 0 || history.write_failure;
  if (is_harmed && process.outcome == Outcome::unknown) {
    report_.complete = false;
    process.unknown["outcome"] = "the end of its recording is lost";
  }
  std::vector<Finding> findings = examine_process(view, process);
  if (was_warned_while_recording(view) && process.outcome == Outcome::finished &&
      std::ranges::count(findings, Severity::note, &Finding::severity) == std::ssize(findings)) {
    add_notice("the growth that memgauge warned of during the run did not go on");
  }
  for (Finding& finding : findings) {
    if (replayed && finding.kind == Kind::fragmentation) apply_replay_result(*replayed, finding);
    report_.findings.push_back(std::move(finding));
  }
  if (const std::vector<std::string> cells = unexplained_cells(view); !cells.empty()) {
    add_notice(cells.back() +
               (cells.size() > 1 ? " and " + counted(cells.size() - 1, "earlier cell") : "") +
               " also ran out of memory; only the last such error has a verdict");
  }
  add_caveats(view, report_.caveats);
  if (auto stop = find_stop(view); stop && (!report_.stop || stop->reason != "steps")) {
    report_.stop = std::move(stop);
  }
  if (auto gain = trains(process) ? std::nullopt : measure_worker(view)) {
    worker_gains_.push_back(std::move(*gain));
  }
  if (auto dataset = find_shared_dataset(view)) datasets_.push_back(std::move(*dataset));
  first_failure_.add(view, process);
  if (const auto size = view.metadata().number<std::uint64_t>(metadata::world_size)) {
    started_and_world_size_ = std::max(started_and_world_size_, {process.started, *size});
  }
  const std::optional<std::string> pool_role = view.metadata().text(metadata::pool_role);
  has_driver_finished_ |= pool_role == "driver" && process.outcome == Outcome::finished;
  if (pool_role == "worker" && process.outcome == Outcome::unknown) {
    pooled_.push_back(report_.processes.size() - 1);
  }
  if (process.outcome != Outcome::finished) endings_.push_back(describe_final_host_state(view));
}

void ReportBuilder::add_machine(const History& history) {
  report_.hosts.push_back(describe_host(history));
  add_gaps(history);
  if (auto ending = find_lost_machine(history)) lost_machines_.push_back(std::move(*ending));
}

void ReportBuilder::add_gaps(const History& history) {
  if (history.write_failure) add_gap("a recording ends early: " + *history.write_failure);
  const MetadataReader metadata(history, DeviceId::process);
  for (const auto& [topic, why] : metadata.with_prefix(metadata::unmeasured_prefix)) {
    if (!why.empty()) add_gap(why);
  }
}

void ReportBuilder::add_gap(const std::string& why) {
  report_.complete = false;
  const std::string notice = std::string(gap_prefix) + why;
  if (!notices_.insert(notice).second) return;
  // Before the others, since a terminal shows only a few.
  report_.notices.insert(std::ranges::find_if_not(report_.notices, is_gap), notice);
}

/// The command's own process cannot have been killed if its supervisor saw it succeed.
void ReportBuilder::note_lost_endings(std::span<const ExitStatus> commands) {
  std::set<std::int64_t> supervisors;
  for (const ExitStatus& command : commands) {
    if (command.code != 0) return;
    if (command.supervisor) supervisors.insert(*command.supervisor);
  }
  for (ProcessReport& process : report_.processes) {
    if (process.outcome != Outcome::unknown || !supervisors.contains(process.parent_pid)) continue;
    if (process.unknown.try_emplace("outcome", "the end of its recording is lost").second) {
      add_gap("the recording of " + process.program +
              " ends before the program did; the disk may have stalled");
    }
  }
}

void ReportBuilder::add_unreadable(const std::string& why) {
  report_.complete = false;
  add_notice(why);
}

void ReportBuilder::add_notice(const std::string& notice) {
  if (notices_.insert(notice).second) report_.notices.push_back(notice);
}

void ReportBuilder::note_missing_ranks() {
  std::set<std::int64_t> ranks;
  for (const ProcessReport& process : report_.processes) {
    if (process.rank) ranks.insert(*process.rank);
  }
  const std::uint64_t expected = started_and_world_size_.second;
  if (!is_whole_job_ || report_.outcome == Outcome::running || ranks.size() >= expected) return;
  add_unreadable("only " + grouped(ranks.size()) + " of " + grouped(expected) +
                 " ranks are recorded here");
}

void ReportBuilder::note_dropped_detail() {
  std::uint64_t events = 0;
  const ProcessReport* shown = nullptr;
  for (const ProcessReport& process : report_.processes) {
    if (process.role != Role::main || process.dropped_events == 0) continue;
    events += process.dropped_events;
    if (shown == nullptr || &process == &report_.processes[report_.focus.value_or(0)])
      shown = &process;
  }
  if (shown == nullptr) return;
  add_notice("to stay under --max-size, the details of " + grouped(events) +
             " allocations and frees were dropped" + dropped_steps_[shown->recording] +
             "; peaks and findings still count them");
}

void ReportBuilder::add_notices(const History& history) {
  const std::string file = in_quotes(history.name);
  if (history.truncated && !history.still_written) {
    add_notice(file + " is truncated; the report covers the part that is left");
  }
  if (history.damaged_places > 0) {
    add_notice(file + " is damaged; the rest of each damaged chunk was skipped");
  }
  if (const std::uint64_t steps = history.ledger.state().steps; steps > 0) {
    for (const auto& [first, last] : history.dropped_steps | std::views::take(most_listed_gaps)) {
      std::string& text = dropped_steps_[history.name];
      text += (text.empty() ? ", in steps " : ", ") + grouped(std::min(first, steps)) + "-" +
              grouped(std::min(last, steps));
    }
  }
  if (history.lost_events > 0) {
    add_notice(file + " lacks the details of " + grouped(history.lost_events) +
               " allocations and frees; totals and peaks include them");
  }
  for (std::size_t i = 0; i < history.ledger.state().devices.size(); ++i) {
    const MetadataReader metadata(history, static_cast<DeviceId>(i));
    for (const auto& [topic, notice] : metadata.with_prefix(metadata::notice_prefix))
      add_notice(notice);
  }
}

Report ReportBuilder::finish(std::span<const ExitStatus> commands) && {
  const auto has_succeeded = [](const ExitStatus& command) { return command.code == 0; };
  if (commands.empty() ? has_driver_finished_ : std::ranges::all_of(commands, has_succeeded)) {
    for (const std::size_t place : pooled_) report_.processes[place].outcome = Outcome::finished;
  }
  note_lost_endings(commands);
  arrange_processes(report_.processes);
  decide_outcome(report_, commands);
  find_worker_growth(report_, worker_gains_, datasets_);
  find_host_limits(report_, endings_, lost_machines_);
  // A `record` block may be meant for one rank alone.
  if (!commands.empty()) note_missing_ranks();
  report_.first_failure = first_failure_.first_in(report_, commands);
  find_rank_imbalance(report_);
  sort_findings(report_);
  relate_findings(report_);
  thin_out_processes(report_);
  if (const auto ranked = by_interest(report_); !ranked.empty()) report_.focus = ranked.front();
  note_dropped_detail();
  if (report_.processes.empty())
    add_unreadable("no Python process with memgauge installed was seen, and no LibTorch program");
  return std::move(report_);
}

}  // namespace memgauge::analysis
