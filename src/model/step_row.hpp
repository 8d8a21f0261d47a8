#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/event.hpp"

namespace memgauge {

/// One device over one step, which runs from the end of the step before.
struct StepRow {
  /// Counts from 1. Empty for what came after the last step.
  std::optional<std::uint64_t> step;
  /// At its end, since the recording began.
  Time time = 0;
  std::string device;
  Level end;
  Level peak;
  std::optional<std::string> peak_stage;
  std::uint64_t events = 0;
  std::uint64_t ooms = 0;
  /// The latest reading.
  std::optional<std::uint64_t> rss;
};

}  // namespace memgauge
