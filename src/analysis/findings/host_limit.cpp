#include "analysis/findings/host_limit.hpp"

#include <algorithm>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

#include "model/fraction.hpp"
#include "model/signals.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_pinned_waste = 64 * mib;
/// Rounding to powers of two wastes a quarter on average, so less is good luck.
constexpr Fraction smallest_pinned_waste_share{1, 5};
/// Memory is read a few times a second, and can move by this share of a limit in between.
constexpr Fraction near_margin{1, 10};
/// Of the run's time, if it has no steps.
constexpr Fraction last_moments_from{9, 10};
/// Of resident memory: a smaller late gain or a smaller line did not cause the kill.
constexpr Fraction least_spike{1, 5};
constexpr Fraction least_line_share{1, 10};
/// A machine is often filled by others, which says nothing about the job.
constexpr Fraction least_own_share{1, 2};

bool is_near(std::uint64_t used, std::uint64_t limit) {
  return used >= limit - near_margin.of(limit);
}

struct Limit {
  std::string name;
  std::uint64_t bytes = 0;
  std::uint64_t peak = 0;
};

std::optional<Limit> limit_of(const HostReport& host) {
  if (host.cgroup_limit && host.cgroup_limit <= host.memory_capacity.value_or(UINT64_MAX)) {
    return Limit{"the cgroup's limit", *host.cgroup_limit, host.peak_cgroup.value_or(0)};
  }
  if (!host.memory_capacity) return std::nullopt;
  return Limit{"the machine's memory", *host.memory_capacity, host.peak_memory.value_or(0)};
}

bool is_host_growth(const Finding& finding, const std::string& hostname) {
  const bool on_host =
      finding.device == "cpu" || finding.device == "host" || finding.device == "pinned";
  return finding.hostname == hostname && on_host && finding.kind != Kind::host_limit &&
         finding.kind != Kind::caught_oom;
}

Finding new_finding(const std::string& hostname, Severity severity, const ProcessReport* process) {
  Finding finding;
  finding.kind = Kind::host_limit;
  finding.severity = severity;
  finding.hostname = hostname;
  finding.device = "host";
  if (process == nullptr) return finding;
  finding.pid = process->pid;
  finding.rank = process->rank;
  return finding;
}

const ProcessReport* find_process(const Report& report, std::string_view host, std::int64_t pid) {
  const auto at = std::ranges::find_if(report.processes, [&](const ProcessReport& process) {
    return process.hostname == host && process.pid == pid;
  });
  return at == report.processes.end() ? nullptr : &*at;
}

/// The kernel picks the largest process, and that one's recording has no ending.
const ProcessReport* find_victim(const Report& report, const HostReport& host) {
  const ProcessReport* victim = nullptr;
  for (const ProcessReport& process : report.processes) {
    if (process.hostname != host.hostname || process.outcome != Outcome::unknown) continue;
    if (victim == nullptr || process.peak_rss > victim->peak_rss) victim = &process;
  }
  return victim;
}

void explain_kill(const Report& report, const FinalHostState* ending, Finding& finding) {
  finding.advice = "ask for more host memory, or use fewer DataLoader workers";
  const Finding* growth = nullptr;
  for (const Finding& other : report.findings) {
    if (!is_host_growth(other, finding.hostname)) continue;
    if (growth == nullptr || other.severity < growth->severity) growth = &other;
  }
  if (growth != nullptr) {
    finding.evidence.push_back({"Growing", growth->summary});
    std::ranges::copy_if(growth->evidence, std::back_inserter(finding.evidence),
                         [](const Evidence& each) { return each.label != "Trend"; });
    finding.advice = growth->advice;
    finding.where = growth->where;
    finding.holder = growth->holder;
    finding.cause = growth->cause;
    finding.bytes_at_stake = growth->bytes_at_stake;
    finding.bytes_per_step = growth->bytes_per_step;
    finding.per_iteration = growth->per_iteration;
    return;
  }
  if (ending == nullptr) return;
  if (ending->late_gain > least_spike.of(ending->resident)) {
    finding.evidence.push_back(
        {"Growing", "it rose by " + format_size(ending->late_gain) + " just before the end"});
    finding.advice = "ask for more host memory, or do that work in smaller pieces";
  }
  if (const auto& line = ending->largest;
      line && line->bytes > least_line_share.of(ending->resident)) {
    finding.where = line->where;
    finding.evidence.push_back({"Largest", format_size(line->bytes) + " of tensors", line->where});
  }
}

/// The machine is read less often than a process, so it can miss the last spike.
bool died_at_limit(const HostReport& host, const MachineEnding& lost, const ProcessReport& victim) {
  const std::uint64_t used =
      std::max(host.cgroup.value_or(0), lost.kills_together ? victim.rss.value_or(0) : 0);
  return host.cgroup_limit && is_near(used, *host.cgroup_limit);
}

std::optional<Finding> find_kill(const Report& report, const HostReport& host,
                                 std::span<const FinalHostState> endings,
                                 const MachineEnding* lost) {
  const ProcessReport* const victim = find_victim(report, host);
  const bool other_signal = report.signal && report.signal != signals::kill;
  if (victim == nullptr || other_signal) return std::nullopt;
  const bool is_counted = host.oom_kills.value_or(0) > 0;
  if (!is_counted && (lost == nullptr || !died_at_limit(host, *lost, *victim))) return std::nullopt;
  const bool job_survived = report.outcome == Outcome::finished;
  Finding finding =
      new_finding(host.hostname, job_survived ? Severity::warning : Severity::error, victim);
  const bool is_worker = victim->role == Role::worker;
  finding.summary = std::string(is_counted ? "Linux killed " : "Linux probably killed ") +
                    (is_worker && lost == nullptr ? "a worker" : "the job") +
                    " for lack of host memory";
  if (const auto limit = limit_of(host)) {
    finding.evidence.push_back({"Limit", format_size(limit->bytes) + ", " + limit->name});
  }
  if (!is_counted) {
    finding.evidence.push_back({"Why",
                                "the job and memgauge died together near that limit; "
                                "Kubernetes then shows the pod as OOMKilled"});
  }
  const ProcessReport* trainer =
      is_worker ? find_process(report, host.hostname, victim->parent_pid) : victim;
  if (trainer == nullptr) trainer = victim;
  finding.fail_step = trainer->steps;
  const std::string stage =
      trainer->open_stages.empty() ? "" : ", in " + trainer->open_stages.back();
  finding.evidence.push_back({"Killed", "pid " + std::to_string(victim->pid) + " at " +
                                            format_size(victim->peak_rss.value_or(0)) +
                                            " resident, after " + counted(trainer->steps, "step") +
                                            stage});
  const auto ending = std::ranges::find_if(endings, [victim](const FinalHostState& each) {
    return each.hostname == victim->hostname && each.pid == victim->pid;
  });
  explain_kill(report, ending == endings.end() ? nullptr : &*ending, finding);
  return finding;
}

std::optional<Finding> find_full_shm(const Report& report, const HostReport& host,
                                     std::span<const FinalHostState> endings) {
  const auto failed = std::ranges::find_if(endings, [&host](const FinalHostState& each) {
    return each.hostname == host.hostname && each.ran_out_of_shm;
  });
  const bool has_failed = failed != endings.end();
  const bool is_full = host.shm_capacity && is_near(host.peak_shm.value_or(0), *host.shm_capacity);
  if (!has_failed && !is_full) return std::nullopt;
  Finding finding =
      new_finding(host.hostname, has_failed ? Severity::error : Severity::warning,
                  has_failed ? find_process(report, host.hostname, failed->pid) : nullptr);
  finding.device = "shm";
  finding.summary = has_failed ? "shared memory ran out" : "/dev/shm was nearly full";
  finding.advice =
      "enlarge /dev/shm (docker run --shm-size), or lower num_workers or prefetch_factor";
  if (host.shm_capacity) {
    finding.evidence.push_back({"Limit", "/dev/shm holds " + format_size(*host.shm_capacity) +
                                             "; the highest reading was " +
                                             format_size(host.peak_shm.value_or(0))});
  }
  finding.evidence.push_back({"Why", "DataLoader workers keep their finished batches there"});
  if (has_failed) finding.where = failed->exception_line;
  if (finding.where) finding.evidence.push_back({"Failed", "", finding.where});
  return finding;
}

std::optional<Finding> find_near_limit(const Report& report, const HostReport& host) {
  std::uint64_t own = host.peak_pss.value_or(0);
  for (const ProcessReport& process : report.processes) {
    if (process.hostname == host.hostname) own = std::max(own, process.peak_rss.value_or(0));
  }
  const auto limit = limit_of(host);
  if (!limit || !is_near(limit->peak, limit->bytes) || own < least_own_share.of(limit->peak)) {
    return std::nullopt;
  }
  Finding finding = new_finding(host.hostname, Severity::warning, nullptr);
  finding.summary = "host memory came within " +
                    format_size(saturating_sub(limit->bytes, limit->peak)) + " of " + limit->name;
  finding.advice =
      "ask for more host memory: at the limit, Linux kills the job without a traceback";
  finding.evidence.push_back(
      {"Limit", format_size(limit->peak) + " used of " + format_size(limit->bytes)});
  return finding;
}

void add_deadlines(Report& report, const HostReport& host) {
  const auto limit = limit_of(host);
  for (Finding& finding : report.findings) {
    if (!limit || finding.kind != Kind::host_leak || finding.hostname != host.hostname) continue;
    const ProcessReport* const process =
        find_process(report, host.hostname, finding.pid.value_or(0));
    const std::uint64_t rate = finding.bytes_per_step.value_or(0);
    if (process == nullptr || rate == 0 || finding.per_iteration) continue;
    const std::uint64_t step = process->steps + (saturating_sub(limit->bytes, limit->peak) / rate);
    finding.predicted_fail_step = step;
    if (const auto pace = process->seconds_per_step) {
      finding.seconds_left = *pace * static_cast<double>(step - process->steps);
    }
    finding.evidence.insert(
        finding.evidence.begin() + 1,
        {"Forecast", "it reaches " + limit->name + " (" + format_size(limit->bytes) +
                         ") near step " + grouped(step) + " (estimate)"});
  }
}

Finding describe_refused_pinning(ProcessView& view, const Failure& failure) {
  Finding finding = view.new_finding(Kind::host_limit, Severity::error, DeviceId::pinned);
  finding.fail_step = failure.moment.step;
  finding.where = view.metadata().has(metadata::exception_is_relayed)
                      ? view.exception_line()
                      : view.line_of(failure.moment.site);
  finding.summary =
      "the host refused pinned memory; the error names CUDA, but the GPU is not the cause";
  finding.advice = "pin less: set pin_memory=False, or lower num_workers or prefetch_factor";
  finding.evidence.push_back({"Failed",
                              format_size(failure.size) + ", with " +
                                  format_size(failure.level.allocated) + " pinned already",
                              finding.where});
  return finding;
}

}  // namespace

FinalHostState describe_final_host_state(ProcessView& view) {
  const LedgerState& state = view.state();
  const DeviceState& host = view.device(DeviceId::host);
  FinalHostState ending;
  ending.hostname = view.metadata().text(metadata::hostname).value_or("");
  ending.pid = view.metadata().number<std::int64_t>(metadata::pid).value_or(0);
  ending.resident = host.now.allocated;
  ending.late_gain = saturating_sub(
      ending.resident, state.steps > 0
                           ? value_at(host.curve, &Sample::step, state.steps - 1)
                           : value_at(host.curve, &Sample::time, last_moments_from.of(state.time)));
  ending.ran_out_of_shm = view.metadata().has(metadata::exception_is_shm);
  ending.exception_line = view.exception_line();
  std::vector<SiteAmount> live;
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteBytes& site = state.sites[i];
    if (site.live > 0 && !is_accelerator(site.device)) live.emplace_back(SiteId(i), site.live);
  }
  if (auto lines = view.by_line(live); !lines.empty()) ending.largest = std::move(lines.front());
  return ending;
}

std::optional<MachineEnding> find_lost_machine(const History& machine) {
  const MetadataReader metadata(machine, DeviceId::process);
  const auto together = metadata.text(metadata::kills_together);
  if (machine.still_written || machine.write_failure || metadata.has(metadata::ended) ||
      together.value_or("no") == "no") {
    return std::nullopt;
  }
  return MachineEnding{metadata.text(metadata::hostname).value_or(""), together == "yes"};
}

void find_host_limits(Report& report, std::span<const FinalHostState> endings,
                      std::span<const MachineEnding> lost_machines) {
  std::vector<std::string_view> seen;  // Each task of a node has a record of the same machine.
  for (const HostReport& host : report.hosts) {
    if (std::ranges::count(seen, host.hostname) > 0) continue;
    seen.emplace_back(host.hostname);
    const auto at = std::ranges::find(lost_machines, host.hostname, &MachineEnding::hostname);
    const MachineEnding* const lost = at == lost_machines.end() ? nullptr : &*at;
    std::optional<Finding> finding = find_kill(report, host, endings, lost);
    if (finding && report.outcome == Outcome::unknown) report.outcome = Outcome::killed;
    if (!finding && lost != nullptr && lost->kills_together && report.outcome == Outcome::unknown) {
      report.notices.emplace_back(
          "the job and memgauge died together, though not near the memory limit at the last "
          "reading; after a sudden spike, Kubernetes shows the pod as OOMKilled");
    }
    if (!finding) {
      add_deadlines(report, host);
      finding = find_near_limit(report, host);
    }
    if (finding) report.findings.push_back(std::move(*finding));
    if (auto shm = find_full_shm(report, host, endings)) report.findings.push_back(std::move(*shm));
  }
}

std::optional<Finding> find_refused_host_request(ProcessView& view, const ProcessReport& process) {
  if (process.outcome != Outcome::failed) return std::nullopt;
  if (const Failure* const pinning = fatal_failure(view, DeviceId::pinned);
      pinning != nullptr && view.metadata().has(metadata::exception_is_oom)) {
    return describe_refused_pinning(view, *pinning);
  }
  const std::optional<Failure>& failure = view.device(DeviceId::cpu).last_oom;
  const bool of_tensor = failure && failure->moment.step == process.steps &&
                         view.line_of(failure->moment.site).has_value();
  const std::string exception = process.exception.value_or("");
  const bool is_said =
      view.metadata().has(metadata::exception_is_host_oom) || exception.ends_with("MemoryError");
  if (!of_tensor && !is_said) return std::nullopt;
  Finding finding = view.new_finding(Kind::host_limit, Severity::error, DeviceId::cpu);
  finding.fail_step = process.steps;
  finding.where = of_tensor ? view.line_of(failure->moment.site) : view.exception_line();
  finding.summary = "the host refused a request for memory";
  finding.advice = "check the size that this line asks for, and `ulimit -v`";
  finding.evidence.push_back(
      {"Failed", of_tensor ? format_size(failure->size) : exception, finding.where});
  return finding;
}

std::optional<Finding> find_pinned_rounding(ProcessView& view) {
  const DeviceState& pinned = view.device(DeviceId::pinned);
  const std::uint64_t waste = saturating_sub(pinned.now.allocated, pinned.requested);
  if (waste < std::max(smallest_pinned_waste, smallest_pinned_waste_share.of(pinned.now.allocated)))
    return std::nullopt;
  std::vector<SiteAmount> wasted;
  const auto& sites = view.state().sites;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].device != DeviceId::pinned) continue;
    wasted.emplace_back(SiteId(i), saturating_sub(sites[i].live, sites[i].trend.requested));
  }
  Finding finding = view.new_finding(Kind::host_limit, Severity::note, DeviceId::pinned);
  finding.summary = format_size(pinned.now.allocated) + " of pinned memory is locked for " +
                    format_size(pinned.requested) + " of requests";
  finding.advice =
      "PyTorch rounds each pinned block up to a power of two: make each batch's bytes a little "
      "less than one";
  const std::vector<LineBytes> lines = view.by_line(wasted);
  if (!lines.empty()) finding.where = lines.front().where;
  list_lines(finding, "Rounding", lines);
  return finding;
}

}  // namespace memgauge::analysis
