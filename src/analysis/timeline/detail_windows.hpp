#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace memgauge::analysis {

/// The steps that people zoom in on, and that so get more of a timeline's points: the first, those
/// around the peak, and the last.
class DetailWindows {
 public:
  /// Steps from `first` up to the next stretch's.
  struct Stretch {
    std::uint64_t first = 0;
    /// Of all points.
    double share = 1;
  };

  DetailWindows(std::uint64_t steps, std::uint64_t peak_step)
      : steps_(steps),
        firsts_{0, std::max<std::uint64_t>(peak_step, 1) - 1,
                std::max<std::uint64_t>(steps, 2) - 2} {}

  [[nodiscard]] bool holds(std::uint64_t step) const {
    return std::ranges::any_of(
        firsts_, [step](std::uint64_t first) { return step >= first && step - first < length; });
  }

  [[nodiscard]] std::vector<Stretch> stretches() const {
    if (steps_ < fewest_steps) return {Stretch{}};
    std::vector<std::uint64_t> edges;
    for (const std::uint64_t first : firsts_) edges.insert(edges.end(), {first, first + length});
    std::ranges::sort(edges);
    std::vector<Stretch> all;
    for (std::size_t i = 0; i < edges.size(); ++i) {
      const std::uint64_t count = i + 1 < edges.size() ? edges[i + 1] - edges[i] : 0;
      const double share = holds(edges[i])
                               ? window_share / length
                               : (1 - (static_cast<double>(firsts_.size()) * window_share)) /
                                     static_cast<double>(steps_);
      all.push_back(
          {edges[i], i + 1 < edges.size() ? share * static_cast<double>(count) : later_share});
    }
    return all;
  }

 private:
  static constexpr std::uint64_t length = 3;
  static constexpr std::uint64_t fewest_steps = 24;
  static constexpr double window_share = 0.125;

  /// For a running job, which goes on past the steps that it was thought to have.
  static constexpr double later_share = 0.01;

  std::uint64_t steps_;
  std::array<std::uint64_t, 3> firsts_;
};

}  // namespace memgauge::analysis
