#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <utility>

namespace memgauge::supervisor {

/// Finds the processes under `top` that use PyTorch and are not recorded: a Python whose
/// environment was cleared, say, or a C++ program that a script started.
class UnmonitoredWatch {
 public:
  UnmonitoredWatch(std::filesystem::path folder, std::int64_t top,
                   std::filesystem::path proc = "/proc")
      : folder_(std::move(folder)), top_(top), proc_(std::move(proc)) {}

  /// Leaves a note in the run's folder for each.
  void look();

 private:
  [[nodiscard]] bool has_left_the_run(std::int64_t pid) const;
  void note(std::int64_t pid) const;

  std::filesystem::path folder_;
  std::int64_t top_;
  std::filesystem::path proc_;
  /// Those that had memgauge but no recording at the last look. It may have been about to appear.
  std::set<std::int64_t> suspects_;
};

}  // namespace memgauge::supervisor
