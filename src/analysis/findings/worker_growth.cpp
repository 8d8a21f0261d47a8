#include "analysis/findings/worker_growth.hpp"

#include <algorithm>
#include <map>

#include "analysis/findings/baseline_rise.hpp"
#include "analysis/wording.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_worker_gain = 10 * mib;
/// Memory that a worker allocates for itself is more often a buffer that fills.
constexpr std::uint64_t smallest_allocated_gain = 64 * mib;
/// The parent's own writes also leave a worker with pages to itself, so without a dataset to blame
/// it takes this much.
constexpr std::uint64_t smallest_unexplained_gain = 256 * mib;
/// A child that makes fewer tensors loads no data.
constexpr std::uint64_t fewest_events = 20;
/// A spawned worker spends its first seconds on imports.
constexpr Time longest_imports = 30'000'000;
constexpr Time start_up = 150'000;
/// Of a spawned worker's life, which is left out as imports and loading.
constexpr Fraction spawned_start_up{1, 5};
/// Times the rate of the intervals beside it.
constexpr double steepest_rise = 2;

/// A garbage collection or an import takes many pages at once, and only once. So a rise counts only
/// up to `steepest_rise`.
std::uint64_t gradual_gain(const Curve& curve) {
  const std::vector<Sample>& samples = curve.samples;
  const auto length = [&](std::size_t i) {
    return static_cast<double>(saturating_sub(samples[i].time, samples[i - 1].time) + 1);
  };
  const auto rate = [&](std::size_t i) {
    return static_cast<double>(saturating_sub(samples[i].low, samples[i - 1].low)) / length(i);
  };
  double gain = 0;
  for (std::size_t i = 2; i < samples.size(); ++i) {
    const double beside = i + 1 < samples.size() ? std::min(rate(i - 1), rate(i + 1)) : rate(i - 1);
    gain += std::min(rate(i), steepest_rise * beside) * length(i);
  }
  // Batches come and go, so rises alone could add up to anything.
  const std::uint64_t net = saturating_sub(curve.latest, value_at(curve, &Sample::time, start_up));
  return gain < static_cast<double>(net) ? static_cast<std::uint64_t>(gain) : net;
}

std::optional<SourceLine> busiest_line(ProcessView& view) {
  std::optional<SourceLine> best;
  const auto& sites = view.state().sites;
  const auto rank = [](const SourceLine& line) {
    return std::tuple(line.function == "__getitem__" || line.function == "__iter__", line);
  };
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].device != DeviceId::cpu) continue;
    const auto line = view.line_of(static_cast<SiteId>(i));
    if (line && (!best || rank(*line) > rank(*best))) best = line;
  }
  return best;
}

Finding describe(const ProcessReport& parent, std::span<const WorkerGain* const> workers,
                 std::span<const SharedDataset> datasets) {
  const WorkerGain& most = *std::ranges::max(workers, {}, &WorkerGain::bytes);
  Finding finding;
  finding.kind = Kind::worker_growth;
  finding.severity = Severity::warning;
  finding.hostname = parent.hostname;
  finding.pid = parent.pid;
  finding.rank = parent.rank;
  finding.device = "host";
  finding.where = most.where;
  const bool copies = most.is_mostly_copied();
  const std::string gain = counted(workers.size(), "worker") + (copies ? " copied" : " gained") +
                           " up to " + format_size(most.bytes) + " each";
  finding.summary = gain + (copies ? " from the main process, and rising" : ", and rising");
  finding.advice = copies ? "keep the dataset in a few NumPy arrays, tensors or Arrow tables, "
                            "not in many Python objects"
                          : "look for a cache in the dataset: each worker fills a copy of its own";
  if (!copies && is_most_of(most.freed, most.allocated)) {
    finding.advice = "set MALLOC_MMAP_THRESHOLD_=131072, or let workers restart with each epoch";
    finding.evidence.push_back(
        {"Why", format_size(most.freed) +
                    " of it is freed, and malloc has not returned it to the operating system"});
  }
  const auto dataset = std::ranges::find_if(datasets, [&parent](const SharedDataset& each) {
    return each.hostname == parent.hostname && each.pid == parent.pid;
  });
  if (copies && dataset != datasets.end()) {
    finding.holder = dataset->name;
    finding.evidence.push_back(
        {"Data", "`" + dataset->name + "`, of " + counted(dataset->items, "Python object")});
    if (dataset->where) finding.evidence.push_back({"", "", finding.where = dataset->where});
  }
  if (copies) {
    finding.evidence.push_back(
        {"Why", "reading a Python object changes its reference count, which copies its page"});
    finding.evidence.push_back(
        {"Limit", "each can copy " + format_size(most.still_shared) + " more at most"});
  }
  if (most.where) finding.evidence.push_back({"Loads at", "", most.where});
  return finding;
}

}  // namespace

std::optional<WorkerGain> measure_worker(ProcessView& view) {
  const Curve& anonymous = view.gauge(event::Gauge::other_anonymous);
  const Curve& unshared = view.gauge(event::Gauge::unshared);
  const Curve& resident = view.device(DeviceId::host).curve;
  const Curve& own = unshared.samples.empty() ? resident : unshared;
  if (resident.samples.empty() || anonymous.samples.empty()) return std::nullopt;
  if (view.device(DeviceId::cpu).events < fewest_events ||
      (unshared.samples.empty() && view.state().rounds == 0 &&
       view.state().time < longest_imports)) {
    return std::nullopt;
  }
  const Time begin = unshared.samples.empty() ? spawned_start_up.of(view.state().time) : start_up;
  const Time end = view.state().time;
  const auto allocated_by = [&](Time time) { return value_at(anonymous, &Sample::time, time); };
  const std::uint64_t tensors = view.device(DeviceId::cpu).now.allocated;
  WorkerGain gain;
  gain.hostname = view.metadata().text(metadata::hostname).value_or("");
  gain.pid = view.metadata().number<std::int64_t>(metadata::pid).value_or(0);
  gain.bytes = saturating_sub(own.latest, value_at(own, &Sample::time, begin));
  gain.allocated = saturating_sub(allocated_by(end) + tensors, allocated_by(begin));
  const Curve& free = view.gauge(event::Gauge::malloc_free);
  if (!free.samples.empty())
    gain.freed = saturating_sub(free.latest, value_at(free, &Sample::time, begin));
  gain.still_shared = saturating_sub(anonymous.latest + tensors, unshared.latest);
  const bool copies = gradual_gain(unshared) >= gain.allocated + smallest_worker_gain;
  // Unshared memory is read too seldom to show whether a short rise is steady.
  const bool keeps = std::min(gain.bytes, gain.allocated) >= smallest_allocated_gain &&
                     steady_rise(resident, &Sample::time, resident.samples.front().time, end);
  if (!copies && !keeps) return std::nullopt;
  gain.where = busiest_line(view);
  return gain;
}

std::optional<SharedDataset> find_shared_dataset(ProcessView& view) {
  std::optional<SharedDataset> longest;
  for (const auto& [name, readings] : view.state().host_holders) {
    const event::Held& held = readings.latest;
    if (held.how != event::Hold::dataset || (longest && longest->items >= held.items)) continue;
    longest = {view.metadata().text(metadata::hostname).value_or(""),
               view.metadata().number<std::int64_t>(metadata::pid).value_or(0),
               view.catalog()[name], held.items, view.user_code().line_of(held.kept_at)};
  }
  return longest;
}

void find_worker_growth(Report& report, std::span<const WorkerGain> gains,
                        std::span<const SharedDataset> datasets) {
  std::map<std::pair<std::string_view, std::int64_t>, const ProcessReport*> by_pid;
  for (const ProcessReport& each : report.processes) by_pid[{each.hostname, each.pid}] = &each;
  const auto worker_parent = [&by_pid](std::string_view host, std::int64_t pid) {
    const auto self = by_pid.find({host, pid});
    if (self == by_pid.end() || self->second->role != Role::worker) return by_pid.end();
    return by_pid.find({host, self->second->parent_pid});
  };

  std::map<const ProcessReport*, std::vector<const WorkerGain*>> by_parent;
  for (const WorkerGain& gain : gains) {
    const auto parent = worker_parent(gain.hostname, gain.pid);
    if (parent != by_pid.end()) by_parent[parent->second].push_back(&gain);
  }
  std::map<const ProcessReport*, Finding> held;
  std::erase_if(report.findings, [&](const Finding& finding) {
    const auto parent = worker_parent(finding.hostname, finding.pid.value_or(0));
    const bool is_growth = finding.kind == Kind::host_leak || finding.kind == Kind::growing;
    if (parent == by_pid.end() || !is_growth) return false;
    held.try_emplace(parent->second, finding);
    return true;
  });
  for (const auto& [parent, workers] : by_parent) {
    Finding found = describe(*parent, workers, datasets);
    const WorkerGain& most = *std::ranges::max(workers, {}, &WorkerGain::bytes);
    if (!found.holder && most.is_mostly_copied() && most.bytes < smallest_unexplained_gain)
      continue;
    Finding& finding = report.findings.emplace_back(std::move(found));
    if (const auto own = held.find(parent); own != held.end() && own->second.where) {
      finding.where = own->second.where;
      finding.evidence = own->second.evidence;
    }
  }
}

}  // namespace memgauge::analysis
