#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "memgauge/report.hpp"
#include "model/replay_result.hpp"

namespace memgauge::simulate {

/// What to replay: the GPU that ran out, or else the fullest.
struct ReplayPlan {
  std::string recording;
  std::string device;
  /// What its allocator could have. Nothing if the recording does not say.
  std::optional<std::uint64_t> usable_capacity;
  /// The recorded settings, then the others that are worth a try.
  std::vector<std::string> settings;
  bool ended_in_failure = false;

  std::uint64_t peak_reserved = 0;
  std::uint64_t ooms = 0;

  /// Whether a replay under the recorded settings did as the run did.
  [[nodiscard]] bool is_reproduced(bool passed_the_rest, std::uint64_t failed_again,
                                   std::uint64_t replayed_peak) const {
    // A peak from before the room shrank cannot be reached again.
    const bool is_out_of_reach = peak_reserved > usable_capacity.value_or(peak_reserved);
    return passed_the_rest && failed_again == ooms &&
           (replayed_peak == peak_reserved || is_out_of_reach);
  }
  /// Whether a replay got through, the request that ended the run included.
  [[nodiscard]] bool is_cured(bool passed_the_rest, bool last_failed_again) const {
    return passed_the_rest && !(ended_in_failure && last_failed_again);
  }
};

/// Throws Error if the report has no requests to replay.
ReplayPlan plan_replay(const Report& report);

/// Whether the verdict leaves open that a setting would have helped.
bool awaits_replay(const Report& report);

struct ReplayOutcome {
  bool is_reproduced = false;
  bool is_cured = false;
};

/// Replays under `settings`, and throws if that takes more than `seconds`.
using ReplayRunner = std::function<ReplayOutcome(const std::string& settings, double seconds)>;

/// The first of the plan's settings that gets through. None counts unless the recorded ones fail as
/// the run did.
ReplayResult find_cure(const ReplayPlan& plan, const ReplayRunner& run);

}  // namespace memgauge::simulate
