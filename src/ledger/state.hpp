#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "model/event.hpp"

namespace memgauge {

enum class BlockState : std::uint8_t { unused, live, pending };

struct Block {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t requested = 0;
  SiteId site{};
  DeviceId device{};
  BlockState state = BlockState::unused;
};

struct Segment {
  std::uint64_t size = 0;
  SiteId site{};
  bool expandable = false;
};

struct Moment {
  SiteId site{};
  std::uint64_t step = 0;
  Time time = 0;
};

struct Failure {
  Moment moment;
  std::uint64_t size = 0;
  Level level;
  std::optional<std::uint64_t> device_free;
};

/// The driver's view, with the allocator's at the same moment.
struct DriverView {
  event::DriverRead read;
  Level level;
  std::uint64_t step = 0;
};

struct DeviceState {
  /// Something was allocated, read or refused here. Facts alone do not make a device used.
  bool used = false;
  Level now;
  Level peak;
  /// The highest level since a stage last began or ended.
  Level window;
  std::uint64_t requested = 0;
  /// Freed, but still used by other streams. With the allocated bytes, these are the active ones.
  std::uint64_t pending = 0;
  std::uint64_t window_active = 0;
  std::uint64_t events = 0;
  std::uint64_t retries = 0;
  std::uint64_t ooms = 0;
  Moment peak_moment;
  /// Counts new peaks; see SiteBytes.
  std::uint64_t peak_number = 1;
  std::optional<Failure> last_oom;
  /// The reading with the least free memory.
  std::optional<DriverView> fullest;
  /// By address.
  std::map<std::uint64_t, Segment> segments;
  std::map<TextId, TextId> facts;
};

/// A site's live bytes, now and at its device's peak. Copying every site at each new peak would
/// be slow, so a site saves its value when it first changes after one.
struct SiteBytes {
  std::uint64_t live = 0;
  std::uint64_t saved = 0;
  std::uint64_t saved_for_peak = 0;
  DeviceId device{};
};

/// One device over one call of a stage.
struct Span {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  Level peak;
  std::uint64_t peak_active = 0;
};

struct OpenStage {
  event::StageBegin entry;
  std::map<DeviceId, Span> spans;
};

struct StageTotals {
  struct OnDevice {
    /// The call with the highest allocated peak, but the highest reserved peak of any call.
    Span highest;
    std::int64_t retained = 0;
    std::uint64_t most_retained = 0;
  };

  /// Its place among the stages, by first entry.
  std::uint64_t order = 0;
  std::uint64_t calls = 0;
  std::map<DeviceId, OnDevice> devices;
};

/// All that a Ledger knows. Each chunk of a recording opens with a copy.
struct LedgerState {
  Time time = 0;
  std::uint64_t steps = 0;
  std::uint64_t cache_releases = 0;
  /// By DeviceId, BlockId and SiteId.
  std::vector<DeviceState> devices;
  std::vector<Block> blocks;
  std::vector<SiteBytes> sites;
  /// Oldest first.
  std::vector<OpenStage> open_stages;
  /// By name and whether the stage is automatic.
  std::map<std::pair<TextId, bool>, StageTotals> stages;
};

/// The element at `id`, after growing `items` to have one.
template <class Item, class Id>
Item& grown_to(std::vector<Item>& items, Id id) {
  if (index_of(id) >= items.size()) [[unlikely]] {
    items.resize(index_of(id) + 1);
  }
  return items[index_of(id)];
}

inline std::uint64_t bytes_at_peak(const LedgerState& state, const SiteBytes& site) {
  if (index_of(site.device) >= state.devices.size()) return 0;
  const bool changed = site.saved_for_peak == state.devices[index_of(site.device)].peak_number;
  return changed ? site.saved : site.live;
}

}  // namespace memgauge
