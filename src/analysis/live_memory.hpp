#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/process_view.hpp"
#include "model/tensor_type.hpp"

namespace memgauge::analysis {

/// Blocks that are alike, with all that the operator layer and an inventory say about them.
struct LiveGroup {
  SiteId site_id{};
  Site site;
  /// Of each block. Both are zero if only the bytes are known.
  std::uint64_t requested = 0;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  /// In which they were allocated.
  std::uint32_t round = 0;
  bool is_earlier = false;
  std::optional<TensorType> type{};
  std::string_view made_by{};
  std::optional<bool> read_again{};
  /// Its `count` and `round` may be of another pass. Blank if no inventory has these blocks.
  event::TensorGroup seen{};

  /// Parameters, gradients, buffers or optimizer state.
  [[nodiscard]] bool is_models() const {
    return site.use != Use::unknown && site.use != Use::workspace;
  }
};

/// What was allocated on a device at its peak, or when a request failed.
struct LiveMemory {
  DeviceId device{};
  Moment moment;
  /// The moment's.
  Site site;
  std::uint32_t round = 0;
  std::uint64_t bytes = 0;
  /// What was refused. Zero at a peak.
  std::uint64_t request = 0;
  /// They sum to `bytes`.
  std::vector<LiveGroup> groups{};
  /// The pass went on to its end, and no kernel has read a tensor behind the operator layer's back.
  bool sees_all_reads = false;
  /// May be null.
  const event::Inventory* inventory = nullptr;
};

LiveMemory live_at_peak(const ProcessView& view, DeviceId device);

/// At the latest failure. Nothing for a recording that lacks the blocks.
std::optional<LiveMemory> live_at_failure(const ProcessView& view, DeviceId device);

/// The peak's bytes by site. What no site is known for is under none.
std::vector<SiteAmount> sites_at_peak(const ProcessView& view, DeviceId device);

}  // namespace memgauge::analysis
