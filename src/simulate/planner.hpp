#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "simulate/remedies.hpp"

namespace memgauge::simulate {

/// Changes that are made together. Each has an amount: a number of micro-batches or GPUs, or 1.
using ChangeSet = std::map<Remedy, int>;

/// Chooses `shrink`'s trials, and from their results the cheapest set of changes that fits.
///
/// First each change that the peak calls for is tried alone. Then, starting from all that help, the
/// most costly is left out or lowered as long as the rest fits, then the next, and so on. What
/// follows from earlier trials is not tried: more changes are taken never to need more memory.
/// The plan itself is always tried, last of all as `fit` would run it.
class Planner {
 public:
  enum class Run : std::uint8_t {
    /// Short, on a GPU without a limit. It gives the figures.
    unlimited,
    /// Short, on the user's GPU. It decides if the tensors fit, but not all that was reserved.
    limited,
    full
  };
  struct Trial {
    ChangeSet changes;
    Run run = Run::unlimited;

    auto operator<=>(const Trial&) const = default;
  };
  struct Result {
    /// Empty if an unlimited run gave no answer.
    std::optional<PeakContents> peak{};
    std::optional<bool> fits{};
    bool is_confirmed = false;
  };
  struct Job {
    PeakContents peak;
    std::uint64_t capacity = 0;
    bool fits = false;
    /// It would outgrow any GPU, so only freeing memory can help.
    bool leaks = false;
  };

  /// `offers` has the changes that can be made in this program, and their amounts, rising.
  Planner(Job job, std::map<Remedy, std::vector<int>> offers);

  /// At most `count` trials, the most urgent first. The others are those that may be needed next.
  /// None once the search is over.
  [[nodiscard]] std::vector<Trial> next(std::size_t count) const;

  /// `peak` is empty if the trial ran out of memory or gave no answer.
  void record(const Trial& trial, std::optional<PeakContents> peak);

  /// Why the change is not tried alone. Empty if it is.
  [[nodiscard]] std::string_view why_skipped(Remedy remedy) const;

  /// A set of one for each change that was tried alone, with the least amount that was seen to fit.
  [[nodiscard]] std::vector<ChangeSet> singles() const;

  /// The cheapest set that has fitted so far.
  [[nodiscard]] std::optional<ChangeSet> plan() const;

  /// The cheapest that was seen to leave room for what a real GPU may need beyond our figure.
  [[nodiscard]] std::optional<ChangeSet> plan_with_room() const;

  /// Of those that need no more GPUs, the cheapest set that comes near the lowest need.
  [[nodiscard]] std::optional<ChangeSet> smallest() const;

  /// May be null.
  [[nodiscard]] const Result* result_of(const ChangeSet& changes) const;

  /// By a hundredth or more.
  [[nodiscard]] bool saves_memory(const ChangeSet& changes) const;

 private:
  /// Collects the trials that a step of the search is waiting for.
  using Waiting = std::vector<Trial>;

  [[nodiscard]] Waiting waiting() const;
  std::optional<bool> tried_fit(const ChangeSet& changes, Waiting& waiting) const;
  std::optional<bool> inferred_fit(const ChangeSet& changes, Waiting& waiting) const;
  int amount_alone(Remedy remedy, Waiting& waiting) const;
  [[nodiscard]] bool may_help(Remedy remedy) const;
  void search(Waiting& waiting) const;
  bool lower(ChangeSet& changes, Remedy remedy, Waiting& waiting) const;
  [[nodiscard]] std::optional<ChangeSet> cheapest(const std::vector<ChangeSet>& sets) const;
  [[nodiscard]] std::uint64_t need_of(const ChangeSet& changes) const;

  Job job_;
  std::map<Remedy, std::vector<int>> offers_;
  std::map<ChangeSet, Result> results_;
};

}  // namespace memgauge::simulate
