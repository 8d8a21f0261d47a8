#include "analysis/findings/rank_imbalance.hpp"

#include <algorithm>
#include <map>

#include "analysis/line_matching.hpp"
#include "analysis/process_roles.hpp"
#include "analysis/wording.hpp"
#include "model/category.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::uint64_t smallest_excess = 32 * mib;
constexpr std::uint64_t fewest_steps = 2;
/// Of the usual rank's peak. Batches of varying length differ by less.
constexpr Fraction smallest_excess_share{1, 4};
/// Of the excess: a line or a step that differs by less is not worth naming.
constexpr Fraction negligible_part{1, 10};
constexpr std::size_t most_differing_lines = 3;
/// Shards of one model differ a little by padding.
constexpr Fraction parameter_tolerance{1, 20};

struct Rank {
  const ProcessReport* process = nullptr;
  const DeviceReport* device = nullptr;
  std::uint64_t peak = 0;
};

const DeviceReport& main_device(const ProcessReport& process) {
  return *std::ranges::max_element(process.devices, {}, [](const DeviceReport& device) {
    return std::pair(device.device != "cpu", device.peak_allocated);
  });
}

/// Over the stretches that end from `first` to `last`, or else the one that holds those steps.
std::uint64_t peak_in(const DeviceReport& device, std::uint64_t first, std::uint64_t last) {
  std::uint64_t peak = 0;
  for (const TrendPoint& point : device.trend) {
    if (point.step > last && peak > 0) break;
    if (point.step >= first) peak = std::max(peak, point.peak);
  }
  return peak;
}

bool is_well_above(std::uint64_t peak, std::uint64_t usual) {
  return saturating_sub(peak, usual) >= std::max(smallest_excess, smallest_excess_share.of(usual));
}

Finding new_finding(const Rank& rank) {
  Finding finding;
  finding.kind = Kind::rank_imbalance;
  finding.severity = Severity::warning;
  finding.hostname = rank.process->hostname;
  finding.pid = rank.process->pid;
  finding.rank = rank.process->rank;
  finding.device = rank.device->device;
  return finding;
}

void add_differences(const Rank& high, const Rank& usual, Finding& finding) {
  auto lines = match_lines(usual.device->at_peak.lines, high.device->at_peak.lines);
  std::ranges::stable_sort(lines, std::greater{}, [](auto& line) { return line.bytes.growth(); });
  const auto least = static_cast<std::int64_t>(negligible_part.of(high.peak - usual.peak));
  for (std::size_t i = 0; i < std::min(lines.size(), most_differing_lines); ++i) {
    if (lines[i].bytes.growth() < least) break;
    if (i == 0) finding.where = lines[i].is;
    const std::string bytes = format_size(static_cast<std::uint64_t>(lines[i].bytes.growth()));
    finding.evidence.push_back({i == 0 ? "Extra" : "", bytes, lines[i].is});
  }
  const Categories ours = high.device->at_peak.categories.value_or(Categories{});
  const Categories theirs = usual.device->at_peak.categories.value_or(Categories{});
  const auto [fewer, more] = std::minmax(ours.parameters, theirs.parameters);
  if (more - fewer > parameter_tolerance.of(more)) {
    // A pipeline's stages, or an actor and a learner, are meant to differ.
    finding.severity = Severity::note;
    finding.advice = "the ranks hold different parameters; if they are a pipeline, move a layer";
  } else if (is_most_of(saturating_sub(ours.activations, theirs.activations),
                        high.peak - usual.peak)) {
    finding.advice =
        "give all ranks batches of about the same size: the fullest GPU limits them all";
  } else {
    finding.advice = "look for work that only this rank does, such as logging or gathering results";
  }
}

std::optional<Finding> find_fullest(std::vector<Rank> ranks) {
  std::erase_if(ranks, [](const Rank& rank) { return rank.process->steps < fewest_steps; });
  if (ranks.size() < 2) return std::nullopt;
  const auto steps_of = [](const Rank& rank) { return rank.process->steps; };
  const std::uint64_t last = steps_of(std::ranges::min(ranks, {}, steps_of));
  const std::uint64_t first = (last / 2) + 1;
  for (Rank& rank : ranks) rank.peak = peak_in(*rank.device, first, last);
  std::ranges::stable_sort(ranks, std::greater{}, &Rank::peak);
  const Rank& high = ranks.front();
  const Rank& usual = ranks[ranks.size() / 2];
  if (usual.peak == 0 || !is_well_above(high.peak, usual.peak)) return std::nullopt;

  Finding finding = new_finding(high);
  finding.summary = "it needs " + format_size(high.peak - usual.peak) + " more " +
                    (finding.device == "cpu" ? "in CPU tensors" : "on " + finding.device) +
                    " than " + (ranks.size() == 2 ? "the other rank" : "most ranks");
  finding.evidence.push_back(
      {"Peaks", format_size(high.peak) + " against " + format_size(usual.peak) + " on rank " +
                    std::to_string(usual.process->rank.value_or(0)) + ", in steps " +
                    grouped(first) + " to " + grouped(last)});
  std::uint64_t even_until = 0;
  for (const TrendPoint& point : high.device->trend) {
    const std::uint64_t other = peak_in(*usual.device, point.step, point.step);
    if (point.step < first && point.peak <= other + negligible_part.of(high.peak - usual.peak))
      even_until = point.step;
  }
  if (even_until > 0) finding.evidence.push_back({"Since", "about step " + grouped(even_until)});
  add_differences(high, usual, finding);
  return finding;
}

/// Each guest also brings a CUDA context, which no allocator counts.
std::optional<Finding> find_shared_first_gpu(const std::vector<Rank>& ranks) {
  using Gpu = std::pair<std::string_view, std::string_view>;
  std::map<Gpu, std::vector<const DeviceReport*>> guests;
  for (const Rank& rank : ranks) {
    // A rank that spreads over more GPUs does so on purpose.
    const auto is_gpu = [](const DeviceReport& device) { return device.device != "cpu"; };
    if (std::ranges::count_if(rank.process->devices, is_gpu) != 2) continue;
    for (const DeviceReport& device : rank.process->devices) {
      if (is_gpu(device) && &device != rank.device && device.device.ends_with(":0")) {
        guests[{rank.process->hostname, device.device}].push_back(&device);
      }
    }
  }
  for (const Rank& owner : ranks) {
    const auto at = guests.find({owner.process->hostname, owner.device->device});
    if (at == guests.end()) continue;
    std::uint64_t bytes = 0;
    for (const DeviceReport* guest : at->second) bytes += guest->peak_reserved.value_or(0);
    Finding finding = new_finding(owner);
    finding.summary = counted(at->second.size(), "other rank") + " put " + format_size(bytes) +
                      " on its " + finding.device + ", and each has a CUDA context there";
    finding.advice =
        "call torch.cuda.set_device(local_rank) first, and give torch.load a map_location";
    finding.where = at->second.front()->at_peak.place.where;
    if (finding.where) finding.evidence.push_back({"Made at", "", finding.where});
    return finding;
  }
  return std::nullopt;
}

}  // namespace

void find_rank_imbalance(Report& report) {
  std::vector<Rank> ranks;
  for (const ProcessReport* process : current_ranks(report)) {
    if (!process->devices.empty()) ranks.push_back({process, &main_device(*process)});
  }
  for (auto& finding : {find_fullest(ranks), find_shared_first_gpu(ranks)}) {
    if (!finding) continue;
    Finding& added = report.findings.emplace_back(*finding);
    // It must not pass for the cause of a failure that had another.
    if (report.first_failure && report.outcome != Outcome::finished)
      added.severity = Severity::note;
  }
}

}  // namespace memgauge::analysis
