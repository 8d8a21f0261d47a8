#include "analysis/process_roles.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/wording.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_workers = 32;
/// Of a rank's attempts, the first is listed, and this many of the last.
constexpr std::uint64_t latest_attempts = 3;

using Id = std::pair<std::string, std::int64_t>;

/// Of rank numbers, so that they fit on a line.
constexpr int most_listed_ranges = 6;

Id id_of(const ProcessReport& process) { return {process.hostname, process.pid}; }
Id id_of(const Finding& finding) { return {finding.hostname, finding.pid.value_or(-1)}; }
Id parent_of(const ProcessReport& process) { return {process.hostname, process.parent_pid}; }

bool is_working_rank(const ProcessReport& process) {
  return process.role == Role::main && process.rank &&
         (process.steps > 0 || !process.devices.empty());
}

/// A worker is a child that neither trains nor has a rank of its own.
void assign_roles(std::vector<ProcessReport>& processes) {
  std::map<Id, ProcessReport*> by_id;
  for (ProcessReport& process : processes) by_id[id_of(process)] = &process;
  for (ProcessReport& process : processes) {
    const auto found = by_id.find(parent_of(process));
    if (found == by_id.end()) continue;
    ProcessReport& parent = *found->second;
    // multiprocessing starts its children with `python -c`.
    if (process.program == "python") process.program = parent.program;
    if (trains(process) || (process.rank && process.rank != parent.rank)) continue;
    process.role = Role::worker;
    if (!process.devices.empty()) ++parent.workers;
  }
}

/// Where no launcher has counted it, a restart is the same program in the same rank, begun after
/// the one before had ended badly.
void number_attempts(std::vector<ProcessReport>& processes) {
  std::map<std::pair<std::int64_t, std::string>, std::vector<ProcessReport*>> tasks;
  for (ProcessReport& process : processes) {
    if (process.role != Role::main || !process.rank) continue;
    tasks[{*process.rank, process.program}].push_back(&process);
  }
  for (auto& [key, attempts] : tasks) {
    std::ranges::sort(attempts, {}, &ProcessReport::started);
    for (std::size_t i = 1; i < attempts.size(); ++i) {
      const ProcessReport& before = *attempts[i - 1];
      const bool ended_badly =
          before.outcome != Outcome::finished && before.outcome != Outcome::running;
      if (ended_badly && attempts[i]->started >= before.started + before.seconds) {
        attempts[i]->attempt = std::max(attempts[i]->attempt, before.attempt + 1);
      }
    }
    for (std::size_t i = attempts.size(); i-- > 0;) {
      const bool is_followed =
          i + 1 < attempts.size() && attempts[i + 1]->attempt > attempts[i]->attempt;
      attempts[i]->attempts = is_followed ? attempts[i + 1]->attempts : attempts[i]->attempt;
    }
  }
}

/// "0-3, 8, 12", or "0-3, 8 and 40 more".
std::string listed(const std::set<std::int64_t>& ranks) {
  std::string text;
  int runs = 0;
  for (auto at = ranks.begin(); at != ranks.end();) {
    if (++runs > most_listed_ranges) {
      return text + " and " + grouped(static_cast<std::uint64_t>(std::distance(at, ranks.end()))) +
             " more";
    }
    const std::int64_t first = *at;
    std::int64_t last = first;
    for (++at; at != ranks.end() && *at - 1 == last; ++at) ++last;
    text += (runs == 1 ? "" : ", ") + std::to_string(first);
    if (last != first) text += "-" + std::to_string(last);
  }
  return text;
}

}  // namespace

bool trains(const ProcessReport& process) {
  const auto is_gpu = [](const DeviceReport& device) { return device.device != "cpu"; };
  return process.steps > 0 || std::ranges::any_of(process.devices, is_gpu);
}

void arrange_processes(std::vector<ProcessReport>& processes) {
  assign_roles(processes);
  number_attempts(processes);
  std::ranges::sort(processes, {}, [](const ProcessReport& process) {
    return std::tuple(process.role, !process.rank, process.rank, process.attempt < process.attempts,
                      !trains(process), process.devices.empty(), process.started, process.pid);
  });
}

std::vector<const ProcessReport*> current_ranks(const Report& report) {
  std::vector<const ProcessReport*> ranks;
  for (const ProcessReport& process : report.processes) {
    const bool is_new = ranks.empty() || ranks.back()->rank != process.rank;
    if (is_working_rank(process) && is_new) ranks.push_back(&process);
  }
  return ranks;
}

void relate_findings(Report& report) {
  std::map<Id, const ProcessReport*> restarted;
  for (const ProcessReport& process : report.processes) {
    if (process.attempt < process.attempts) restarted[id_of(process)] = &process;
  }
  using Likeness = std::tuple<Kind, Severity, std::optional<SourceLine>>;
  std::map<Likeness, std::set<std::int64_t>> ranks;
  for (const Finding& finding : report.findings) {
    if (finding.rank) ranks[{finding.kind, finding.severity, finding.where}].insert(*finding.rank);
  }
  const std::size_t rank_count = current_ranks(report).size();
  for (Finding& finding : report.findings) {
    if (const auto at = restarted.find(id_of(finding)); at != restarted.end()) {
      finding.evidence.push_back({"Restart", "this was attempt " + grouped(at->second->attempt) +
                                                 " of " + grouped(at->second->attempts)});
    }
    const auto alike = ranks.extract({finding.kind, finding.severity, finding.where});
    if (!alike || rank_count < 2 || finding.kind == Kind::rank_imbalance) continue;
    const std::set<std::int64_t>& have = alike.mapped();
    const std::string of_all = grouped(rank_count) + " ranks";
    finding.evidence.push_back({"Ranks", have.size() >= rank_count ? "all " + of_all
                                         : have.size() == 1 ? "only this one of " + of_all
                                                            : listed(have) + ", of " + of_all});
  }
}

void thin_out_processes(Report& report) {
  std::set<Id> named;
  for (const Finding& finding : report.findings) named.insert(id_of(finding));
  std::set<const ProcessReport*> left_out;
  std::set<Id> gone;
  std::map<Id, std::vector<const ProcessReport*>> workers;
  for (const ProcessReport& process : report.processes) {
    if (process.role == Role::worker) {
      if (process.outcome != Outcome::running) workers[parent_of(process)].push_back(&process);
    } else if (process.attempt > 1 && process.attempt + latest_attempts <= process.attempts) {
      left_out.insert(&process);
      gone.insert(id_of(process));
    }
  }
  for (auto& [parent, children] : workers) {
    std::ranges::stable_sort(children, std::greater{}, [&](const ProcessReport* worker) {
      return std::tuple(named.contains(id_of(*worker)), worker->outcome != Outcome::finished,
                        worker->peak_rss);
    });
    const std::size_t most = gone.contains(parent) ? 0 : most_workers;
    for (std::size_t i = most; i < children.size(); ++i) left_out.insert(children[i]);
  }
  std::vector<ProcessReport> listed;
  for (const ProcessReport* process : left_out) gone.insert(id_of(*process));
  for (ProcessReport& process : report.processes) {
    if (left_out.contains(&process)) continue;
    gone.erase(id_of(process));  // A container gives each restart the same process id.
    listed.push_back(std::move(process));
  }
  report.processes = std::move(listed);
  report.unlisted_processes = left_out.size();
  std::set<std::pair<Kind, Severity>> seen;
  std::erase_if(report.findings, [&](const Finding& finding) {
    return !seen.emplace(finding.kind, finding.severity).second && gone.contains(id_of(finding));
  });
}

}  // namespace memgauge::analysis
