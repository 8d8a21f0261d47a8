#include "analysis/findings/findings.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "analysis/library_options.hpp"
#include "analysis/peak.hpp"
#include "model/fraction.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Shares of the GPU. Memory that the job does not need explains a failure from the first, and
/// from the second it does so whatever else is large. One operation must take the third.
constexpr Fraction least_unneeded_share{1, 10};
constexpr Fraction large_unneeded_share{1, 5};
constexpr Fraction least_operation_share{1, 4};

void add(std::vector<Finding>& findings, std::optional<Finding> finding) {
  if (finding) findings.push_back(std::move(*finding));
}

std::optional<Finding> examine_growth(ProcessView& view, const Growth& growth, bool is_running) {
  if (growth.was_freed()) return std::nullopt;
  return growth.kind == GrowthKind::garbage ? find_gc_cycle(view, growth)
                                            : find_leak(view, growth, is_running);
}

/// Gives growth the cause that holds most of its blocks.
void add_cause(ProcessView& view, const LiveMemory& live, const std::vector<Explanation>& causes,
               const Growth& growth, Finding& finding) {
  std::set<StackId> growing;
  for (const auto& [site, gained] : growth.sites) growing.insert(view.catalog()[site].stack);
  const bool is_in_hooks =
      growth.holder && view.catalog()[growth.holder->name].find("_hooks") != std::string::npos &&
      std::ranges::count(causes, Cause::hooks, &Explanation::cause) > 0;
  for (const Explanation& each : causes) {
    std::uint64_t shared = 0;
    for (const LiveGroup& group : each.groups)
      shared += growing.contains(group.site.stack) ? group.bytes : 0;
    // A list that only grows is never read again either, and "leak" says more.
    const bool holds_most = each.is_unneeded() && each.cause != Cause::kept_after_use &&
                            is_most_of(shared, growth.gained);
    if (is_in_hooks ? each.cause != Cause::hooks : !holds_most) continue;
    if (each.cause == Cause::hooks || each.cause == Cause::earlier_model) {
      std::erase_if(finding.evidence, [](const Evidence& evidence) {
        return evidence.label.empty() || evidence.label == "Made at" || evidence.label == "Held by";
      });
      apply_explanation(view, live, each, finding);
    } else {
      finding.cause = each.cause;
      finding.bytes_at_stake = each.bytes;
      // The advice for growth through graphs has this fix already, and names the holder too.
      if (!growth.holder || growth.holder->how != event::Hold::graphs ||
          each.cause != Cause::graph_without_backward)
        finding.advice = each.advice;
    }
    return;
  }
}

std::string name_of_round(const ProcessView& view, const LiveMemory& live) {
  const std::vector<CellRun>& cells = view.state().cells;
  if (!cells.empty() && cells.back().first_round == live.round) return "cell";
  const bool evaluates =
      live.site.without_gradients || std::ranges::any_of(live.groups, [](const LiveGroup& group) {
        return group.site.phase == Phase::forward && !group.is_earlier && group.seen.in_eval_mode;
      });
  return view.metadata().has(metadata::trains) && !evaluates ? "step" : "iteration";
}

void describe_moment(const ProcessView& view, const LiveMemory& live, const PeakReport& in_use,
                     Finding& finding) {
  std::string operands;
  for (const event::Operand& operand :
       live.inventory == nullptr ? std::vector<event::Operand>{} : live.inventory->operands) {
    constexpr std::size_t longest_list = 70;
    if (!operand.is_read || operands.size() > longest_list) continue;
    const std::string& name = view.catalog()[operand.name];
    operands += (operands.empty() ? "" : ", ") + (name.empty() ? "" : name + " ") +
                view.catalog()[operand.type];
  }
  const auto failed = std::ranges::find(finding.evidence, "Failed", &Evidence::label);
  if (!operands.empty() && failed != finding.evidence.end())
    finding.evidence.insert(failed + 1, {"", "its inputs: " + operands});
  if (finding.kind != Kind::too_large || !in_use.from_this_pass || !in_use.from_earlier) return;
  const std::uint64_t rest =
      saturating_sub(live.bytes, *in_use.from_this_pass + *in_use.from_earlier);
  const auto capacity = std::ranges::find(finding.evidence, "Capacity", &Evidence::label);
  std::string terms;
  const std::string round = name_of_round(view, live);
  for (const auto& [bytes, what] : {std::pair(*in_use.from_this_pass, "new in this " + round),
                                    {*in_use.from_earlier, "kept from before this " + round},
                                    {rest, "model, optimizer and workspaces"}}) {
    if (bytes > 0) terms += (terms.empty() ? "" : " + ") + format_size(bytes) + " " + what;
  }
  if (terms.empty()) return;
  finding.evidence.insert(capacity == finding.evidence.end() ? capacity : capacity + 1,
                          {"In use", terms});
}

/// A program may hold data on purpose and never read it, as to reserve memory.
bool comes_before_fragmentation(const Explanation& explanation) {
  std::uint64_t data = 0;
  for (const LiveGroup& group : explanation.groups) data += is_data(group.site) ? group.bytes : 0;
  return explanation.is_unneeded() &&
         (explanation.cause != Cause::kept_after_use || explanation.is_from_other_cells ||
          !is_most_of(data, explanation.bytes));
}

/// Takes the growth that is to blame, if any is, out of `growths`.
Finding find_verdict(ProcessView& view, const FatalOom& oom, const LiveMemory& live,
                     const PeakReport& in_use, std::vector<Growth>& growths) {
  std::vector<Explanation> causes =
      oom.failure == nullptr ? std::vector<Explanation>{} : find_causes(view, live);
  for (auto growth = growths.begin(); growth != growths.end(); ++growth) {
    if (auto finding = diagnose_growth(view, oom, *growth)) {
      add_cause(view, live, causes, *growth, *finding);
      growths.erase(growth);
      return std::move(*finding);
    }
  }
  std::erase_if(causes, [&oom](const Explanation& each) {
    const bool needs_little = each.is_unneeded() || each.cause == Cause::optimizer_temporaries;
    return each.bytes < oom.missing_bytes() ||
           each.bytes < (needs_little ? least_unneeded_share : least_operation_share)
                            .of(oom.usable_capacity);
  });
  const auto explained = [&](const Explanation& explanation) {
    Finding finding = new_verdict(view, oom, Kind::too_large);
    apply_explanation(view, live, explanation, finding);
    return finding;
  };
  if (auto finding = diagnose_outside_memory(view, oom)) return std::move(*finding);
  // The line that failed is the first to look at.
  if (const auto copy = std::ranges::find(causes, Cause::checkpoint_copy, &Explanation::cause);
      copy != causes.end() && loads_checkpoint(view, oom.site.stack))
    return explained(*copy);
  const auto unneeded = std::ranges::find_if(causes, comes_before_fragmentation);
  if (unneeded != causes.end() && unneeded->bytes >= large_unneeded_share.of(oom.usable_capacity))
    return explained(*unneeded);
  const bool is_dead_memory = unneeded != causes.end() && unneeded->bytes >= oom.cached();
  auto finding = is_dead_memory ? std::nullopt : diagnose_fragmentation(view, oom, in_use);
  if (!finding) finding = diagnose_batch_spike(view, oom, growths);
  if (finding) return std::move(*finding);
  return causes.empty() ? diagnose_too_large(view, oom, live, in_use) : explained(causes.front());
}

Finding explain_fatal_oom(ProcessView& view, const FatalOom& oom, std::vector<Growth>& growths) {
  const std::optional<LiveMemory> at_failure =
      oom.failure == nullptr ? std::nullopt : live_at_failure(view, oom.device);
  const LiveMemory live = at_failure ? *at_failure : live_at_peak(view, oom.device);
  const PeakReport in_use = describe_memory(view, live);
  Finding finding = find_verdict(view, oom, live, in_use, growths);
  if (at_failure) describe_moment(view, live, in_use, finding);
  return finding;
}

/// For a device on which the run did not die.
void add_growths_and_waste(std::vector<Finding>& findings, ProcessView& view, DeviceId device,
                           const std::vector<Growth>& growths, bool is_running) {
  const LiveMemory peak = live_at_peak(view, device);
  const std::vector<Explanation> causes = find_causes(view, peak);
  bool leaks = false;
  for (const Growth& growth : growths) {
    std::optional<Finding> finding = examine_growth(view, growth, is_running);
    if (!finding) continue;
    leaks |= finding->severity != Severity::note;
    if (finding->severity != Severity::note) add_cause(view, peak, causes, growth, *finding);
    findings.push_back(std::move(*finding));
  }
  if (!leaks) std::ranges::move(find_waste(view, peak, causes), std::back_inserter(findings));
}

/// Without a key-value cache that only grows within one call, which ends at a set length.
std::vector<Growth> growths_to_judge(ProcessView& view, DeviceId device) {
  std::vector<Growth> growths = measure_growth(view, device);
  std::erase_if(growths, [&view](const Growth& growth) {
    return !growth.piles_up && !growth.sites.empty() &&
           generates_text(
               view,
               view.catalog()[std::ranges::max(growth.sites, {}, &SiteAmount::second).first].stack);
  });
  return growths;
}

/// Leaves out a DataLoader's queue, and says whether there was one.
bool drop_loaders_queue(ProcessView& view, std::vector<Growth>& growths) {
  return std::erase_if(
             growths, [&view](const Growth& growth) { return is_loaders_queue(view, growth); }) > 0;
}

}  // namespace

std::vector<Finding> examine_process(ProcessView& view, const ProcessReport& process) {
  std::vector<Finding> findings;
  const std::optional<FatalOom> oom = find_fatal_oom(view, process);
  if (oom && !is_accelerator(oom->device)) add(findings, diagnose_outside_memory(view, *oom));
  const std::optional<Finding> refusal = find_refused_host_request(view, process);
  for (const DeviceId device : view.used_devices()) {
    std::vector<Growth> growths = growths_to_judge(view, device);
    const bool has_queue = drop_loaders_queue(view, growths);
    if (growths.empty()) add(findings, find_prefetch(view, device, has_queue));
    const bool died_here = oom && oom->device == device;
    if (died_here) {
      Finding& verdict = findings.emplace_back(explain_fatal_oom(view, *oom, growths));
      // A setting can only win back cached memory, and these verdicts say that too little was.
      if (verdict.kind != Kind::fragmentation && oom->failure != nullptr)
        verdict.replay = Replay::no_cure;
      for (const Growth& growth : growths)
        add(findings, examine_growth(view, growth, /*is_running=*/false));
    } else {
      add_growths_and_waste(findings, view, device, growths, process.outcome == Outcome::running);
    }
    const bool was_refused = refusal && refusal->device == view.catalog()[device];
    add(findings, find_caught_oom(view, device, died_here ? oom->failure != nullptr : was_refused));
    if (!died_here) add(findings, find_alloc_retries(view, device));
  }
  add(findings, refusal);
  add(findings, find_wasteful_release(view));
  add(findings, find_host_leak(view));
  add(findings, find_pinned_rounding(view));
  return findings;
}

std::vector<Finding> examine_live(ProcessView& view) {
  std::vector<Finding> findings;
  for (const DeviceId device : view.used_devices()) {
    std::vector<Growth> growths = growths_to_judge(view, device);
    drop_loaders_queue(view, growths);
    // Until their holder is found, batches that pile up may be a DataLoader's queue as it fills.
    std::erase_if(growths, [&view](const Growth& growth) {
      return growth.stretch.is_past || (!growth.holder && is_of_batches(view, growth));
    });
    for (const Growth& growth : growths)
      add(findings, examine_growth(view, growth, /*is_running=*/true));
  }
  add(findings, find_host_leak(view));
  std::erase_if(findings,
                [](const Finding& finding) { return finding.severity == Severity::note; });
  return findings;
}

}  // namespace memgauge::analysis
