#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace memgauge::monitor {

struct ReleaseDecision {
  bool release = false;
  std::string reason;
};

/// Decides when to return one device's cache to the driver.
///
/// PyTorch already does so when its own request fails, so a release only ever helps somebody else:
/// NCCL, another process, or the host on unified memory. It costs a synchronisation, and then a
/// driver call for each segment that is needed again.
class ReleasePolicy {
 public:
  /// Call once for each opportunity. `releasable` is slow, and is called only under pressure.
  ReleaseDecision decide(std::uint64_t free, std::uint64_t total,
                         const std::function<std::uint64_t()>& releasable);

 private:
  /// Opportunities since the last release, and how many of them to let pass.
  std::uint64_t since_release_ = 0;
  std::uint64_t wait_ = 0;
  std::uint64_t last_released_ = 0;
  /// Pressure has come back since the last release, and `wait_` is set for that.
  bool judged_ = true;
};

}  // namespace memgauge::monitor
