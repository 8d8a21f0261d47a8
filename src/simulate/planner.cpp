#include "simulate/planner.hpp"

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

#include "model/fraction.hpp"
#include "simulate/certainty.hpp"

namespace memgauge::simulate {
namespace {

constexpr Fraction least_saving{1, 100};
constexpr Fraction most_harm{1, 50};
/// Steps from the likely amount of a change towards one that fits.
constexpr int most_raises = 2;

bool is_lower(std::uint64_t after, std::uint64_t before) {
  return after + least_saving.of(before) <= before;
}

bool includes(const ChangeSet& larger, const ChangeSet& smaller) {
  return std::ranges::all_of(smaller, [&larger](const auto& change) {
    const auto found = larger.find(change.first);
    return found != larger.end() && found->second >= change.second;
  });
}

ChangeSet without_replaced(ChangeSet changes) {
  for (const auto& [remedy, amount] : ChangeSet(changes) | std::views::reverse) {
    if (!changes.contains(remedy)) continue;
    std::erase_if(changes,
                  [first = remedy](const auto& each) { return replaces(first, each.first); });
  }
  return changes;
}

/// Sets compare by their most costly change, then by the next, and last by how many are free.
auto cost_of(const ChangeSet& changes) {
  std::vector<std::pair<Remedy, int>> costly;
  for (const auto& [remedy, amount] : changes | std::views::reverse) {
    if (!costs_nothing(remedy)) costly.emplace_back(remedy, amount);
  }
  return std::pair(costly, changes.size());
}

}  // namespace

Planner::Planner(Job job, std::map<Remedy, std::vector<int>> offers)
    : job_(std::move(job)), offers_(std::move(offers)) {
  std::erase_if(offers_, [](const auto& offer) { return offer.second.empty(); });
  results_[{}] = {job_.peak, job_.fits};
}

std::string_view Planner::why_skipped(Remedy remedy) const {
  if (job_.leaks && remedy != Remedy::no_grad && remedy != Remedy::free_early)
    return "the job leaks, so it would only run out of memory later";
  const std::string_view reason = why_not_try(remedy, job_.peak);
  // Its trial is the slowest, since it cannot be forked.
  if (reason.empty() && remedy == Remedy::shard && offers_.contains(remedy) &&
      !likely_amount(remedy, offers_.at(remedy), job_.peak, job_.capacity))
    return "what cannot be sharded is too large by itself";
  return reason;
}

const Planner::Result* Planner::result_of(const ChangeSet& changes) const {
  const auto found = results_.find(changes);
  return found == results_.end() ? nullptr : &found->second;
}

void Planner::record(const Trial& trial, std::optional<PeakContents> peak) {
  Result& result = results_[trial.changes];
  if (trial.run == Run::unlimited) {
    if (!peak || peak->allocated > job_.capacity) result.fits = false;
    if (peak && peak->reserved <= job_.capacity) result.fits = result.fits.value_or(true);
    if (!result.peak || peak) result.peak = std::move(peak);
    return;
  }
  result.fits = peak.has_value();
  result.is_confirmed = peak && trial.run == Run::full;
  // The short trial has missed a later peak.
  if (peak && result.peak &&
      (is_lower(result.peak->allocated, peak->allocated) ||
       is_lower(result.peak->reserved, peak->reserved)))
    result.peak = std::move(peak);
}

bool Planner::saves_memory(const ChangeSet& changes) const {
  const Result* const result = result_of(changes);
  return result != nullptr && result->peak &&
         (is_lower(result->peak->allocated, job_.peak.allocated) ||
          is_lower(result->peak->reserved, job_.peak.reserved));
}

std::uint64_t Planner::need_of(const ChangeSet& changes) const {
  return results_.at(changes).peak.value_or(job_.peak).reserved;
}

std::optional<bool> Planner::tried_fit(const ChangeSet& changes, Waiting& waiting) const {
  const ChangeSet made = without_replaced(changes);
  const Result* const result = result_of(made);
  if (result != nullptr && result->fits) return result->fits;
  waiting.push_back({made, result == nullptr ? Run::unlimited : Run::limited});
  return std::nullopt;
}

std::optional<bool> Planner::inferred_fit(const ChangeSet& changes, Waiting& waiting) const {
  const ChangeSet made = without_replaced(changes);
  if (!results_.contains(made)) {
    for (const auto& [tried, result] : results_) {
      if (result.fits == true && includes(changes, tried)) return true;
    }
    for (const auto& [tried, result] : results_) {
      if (result.fits == false && result.peak && includes(tried, made)) return false;
    }
  }
  return tried_fit(changes, waiting);
}

int Planner::amount_alone(Remedy remedy, Waiting& waiting) const {
  const std::vector<int>& amounts = offers_.at(remedy);
  const auto likely = likely_amount(remedy, amounts, job_.peak, job_.capacity);
  auto amount = std::ranges::find(amounts, likely.value_or(amounts.front()));
  const auto fits = [&](int each) { return tried_fit({{remedy, each}}, waiting); };
  const std::optional<bool> first = fits(*amount);
  if (!first || !likely || !saves_memory({{remedy, *amount}})) return *amount;
  if (*first) {
    while (amount != amounts.begin() && fits(*std::prev(amount)) == true) --amount;
    return *amount;
  }
  for (int raises = 1; raises <= most_raises && raises < amounts.end() - amount; ++raises) {
    const std::optional<bool> higher = fits(amount[raises]);
    if (higher == true) return amount[raises];
    if (!higher) break;
  }
  return *amount;
}

std::vector<ChangeSet> Planner::singles() const {
  std::vector<ChangeSet> sets;
  for (const Remedy remedy : offers_ | std::views::keys) {
    if (!why_skipped(remedy).empty()) continue;
    Waiting ignored;
    if (ChangeSet alone{{remedy, amount_alone(remedy, ignored)}}; results_.contains(alone))
      sets.push_back(std::move(alone));
  }
  return sets;
}

/// A change that saves nothing alone may help once others have moved the peak.
bool Planner::may_help(Remedy remedy) const {
  bool is_called_for = false;
  bool does_harm = false;
  for (const auto& [tried, result] : results_) {
    if (tried.size() == 1 && tried.contains(remedy)) {
      if (saves_memory(tried)) return true;
      does_harm |= !result.peak ||
                   result.peak->allocated > job_.peak.allocated + most_harm.of(job_.peak.allocated);
    } else if (!tried.contains(remedy) && result.fits == false && saves_memory(tried)) {
      is_called_for |= why_not_try(remedy, result.peak.value_or(job_.peak)).empty();
    }
  }
  return is_called_for && !does_harm && !job_.leaks;
}

/// Leaves the change out or lowers its amount, as far as the set still fits. False if the set does
/// not fit, or a trial is awaited.
bool Planner::lower(ChangeSet& changes, Remedy remedy, Waiting& waiting) const {
  ChangeSet fewer = changes;
  fewer.erase(remedy);
  const std::optional<bool> fits_without = inferred_fit(fewer, waiting);
  if (fits_without == true) changes = fewer;
  if (fits_without != false) return fits_without.has_value();
  if (inferred_fit(changes, waiting) != true) return false;
  const std::vector<int>& amounts = offers_.at(remedy);
  std::size_t low = 0;
  for (std::size_t high = amounts.size() - 1; low < high;) {
    const std::size_t middle = (low + high - 1) / 2;
    changes[remedy] = amounts[middle];
    const std::optional<bool> fits = inferred_fit(changes, waiting);
    if (!fits) return false;
    *fits ? high = middle : low = middle + 1;
  }
  changes[remedy] = amounts[low];
  return true;
}

void Planner::search(Waiting& waiting) const {
  ChangeSet all;
  for (const auto& [remedy, amounts] : offers_) {
    if (may_help(remedy)) all[remedy] = amounts.back();
  }
  ChangeSet changes = all;
  const bool has_ended = std::ranges::all_of(all | std::views::reverse, [&](const auto& change) {
    return lower(changes, change.first, waiting);
  });
  if (has_ended) tried_fit(changes, waiting);
  if (!waiting.empty()) return;
  if (const std::optional<ChangeSet> chosen = plan()) {
    if (!results_.at(*chosen).is_confirmed) waiting.push_back({*chosen, Run::full});
    return;
  }
  all.erase(Remedy::shard);
  tried_fit(all, waiting);
}

Planner::Waiting Planner::waiting() const {
  Waiting waiting;
  for (const Remedy remedy : offers_ | std::views::keys) {
    if (why_skipped(remedy).empty()) amount_alone(remedy, waiting);
  }
  if (waiting.empty() && !job_.fits) search(waiting);
  return waiting;
}

std::vector<Planner::Trial> Planner::next(std::size_t count) const {
  std::vector<Trial> trials;
  std::deque<Planner> futures{*this};
  for (std::size_t looked = 0; !futures.empty() && trials.size() < count && looked < 4 * count;
       ++looked, futures.pop_front()) {
    const Waiting waiting = futures.front().waiting();
    for (const Trial& trial : waiting) {
      // A longer run is worth nothing before the short one has given its figures.
      const bool is_ready = trial.run == Run::unlimited || results_.contains(trial.changes);
      // A full run takes too long to be started on a guess.
      const bool is_guess = trial.run == Run::full && looked > 0;
      if (is_ready && !is_guess && trials.size() < count && std::ranges::count(trials, trial) == 0)
        trials.push_back(trial);
    }
    if (waiting.size() != 1 || waiting.front().run == Run::full) continue;
    for (const bool fits : {true, false}) {
      futures.push_back(futures.front());
      futures.back().results_[waiting.front().changes] = {job_.peak, fits};
    }
  }
  return trials;
}

std::optional<ChangeSet> Planner::cheapest(const std::vector<ChangeSet>& sets) const {
  std::optional<ChangeSet> best;
  for (const ChangeSet& each : sets) {
    if (!best || cost_of(each) < cost_of(*best) ||
        (cost_of(each) == cost_of(*best) && is_lower(need_of(each), need_of(*best))))
      best = each;
  }
  return best;
}

std::optional<ChangeSet> Planner::plan() const {
  std::vector<ChangeSet> fitting;
  for (const auto& [tried, result] : results_) {
    if (result.fits == true && result.peak && !job_.fits) fitting.push_back(tried);
  }
  return cheapest(fitting);
}

std::optional<ChangeSet> Planner::plan_with_room() const {
  std::vector<ChangeSet> fitting;
  for (const auto& [tried, result] : results_) {
    if (result.fits == true && result.peak &&
        need_of(tried) + margin_above.of(need_of(tried)) <= job_.capacity)
      fitting.push_back(tried);
  }
  return cheapest(fitting);
}

std::optional<ChangeSet> Planner::smallest() const {
  std::vector<ChangeSet> sets;
  std::uint64_t lowest = job_.peak.reserved;
  for (const ChangeSet& tried : results_ | std::views::keys) {
    if (tried.contains(Remedy::shard) || !saves_memory(tried)) continue;
    sets.push_back(tried);
    lowest = std::min(lowest, need_of(tried));
  }
  std::erase_if(sets, [&](const ChangeSet& each) { return is_lower(lowest, need_of(each)); });
  return cheapest(sets);
}

}  // namespace memgauge::simulate
