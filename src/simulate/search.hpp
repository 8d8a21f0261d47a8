#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "simulate/fit.hpp"

namespace memgauge::simulate {

/// Finds a value that fits while the next does not, in few trials. Short trials close in on it,
/// guided by how the peak grows, and a full one confirms it.
class Search {
 public:
  struct Trial {
    std::int64_t value = 0;
    bool is_full = false;
  };

  /// A full trial stops after `full_steps`, if given. Throws Error unless 0 <= low <= high.
  Search(std::int64_t low, std::int64_t high, std::optional<std::uint64_t> full_steps = {});

  /// Nothing when the search is over.
  [[nodiscard]] std::optional<Trial> next() const;

  /// Nothing if it runs to the program's end.
  [[nodiscard]] std::optional<std::uint64_t> steps_of(Trial trial) const;

  /// `peak` is empty if it did not fit. A short trial that ran to the program's end is a full one.
  void record(Trial trial, std::optional<HighestPeak> peak);

  /// Whether the lowest value gave the same peak, as it would if this one never reached the
  /// program.
  [[nodiscard]] bool is_repeat(std::int64_t value, const HighestPeak& peak) const;

  /// The highest value that has passed a trial, if any. Once the search is over, it is the answer.
  [[nodiscard]] std::optional<std::int64_t> largest() const;

 private:
  struct Success {
    HighestPeak peak;
    bool is_full = false;
  };

  [[nodiscard]] std::int64_t guess(std::int64_t fitting) const;

  std::int64_t low_;
  /// The lowest value that has failed, or one past the range.
  std::int64_t failing_;
  std::optional<std::uint64_t> full_steps_;
  std::map<std::int64_t, Success> fitting_;
  /// Successes, or if negative, failures in a row.
  int run_ = 0;
  /// Once a full trial has failed where a short one passed, short ones prove nothing.
  bool trusts_short_trials_ = true;
};

}  // namespace memgauge::simulate
