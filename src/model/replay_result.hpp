#pragma once

#include <optional>
#include <string>

namespace memgauge {

/// What replays of a failed run have shown.
struct ReplayResult {
  /// The recorded settings failed as the run did.
  bool is_faithful = false;
  /// Allocator settings under which the failing request passed.
  std::optional<std::string> setting;
};

}  // namespace memgauge
