#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "ledger/curve.hpp"
#include "ledger/growth_run.hpp"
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
  /// Its device's `peak_number` just before it was allocated.
  std::uint64_t peaks_before = 0;
  /// The same for `failure_number`.
  std::uint32_t failures_before = 0;
  /// In which it was allocated.
  std::uint32_t round = 0;
  /// See event::Described.
  TextId made_by{};
  TextId type{};
  /// The low half of its device's `peak_number` when it was last read.
  std::uint32_t read_after_peak = 0;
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
  TextId stage{};
};

/// The driver's view, with the allocator's at the same moment.
struct DriverView {
  event::DriverRead read;
  Level level;
  std::uint64_t step = 0;
};

/// A segment that has free bytes, and cannot be returned because of the blocks in it.
struct PartlyUsedSegment {
  std::uint64_t size = 0;
  std::uint64_t free = 0;
  SiteId made_for{};
  std::map<SiteId, std::uint64_t> live_bytes;
};

/// The layout of a device's memory when a request failed.
struct OomLayout {
  /// The device's `events` when this was worked out.
  std::uint64_t events = 0;
  std::uint64_t largest_hole = 0;
  std::uint64_t pending = 0;
  /// Cached bytes, by the site for which their segment was made. It has their stream and pool.
  std::map<SiteId, std::uint64_t> cached;
  /// Those with the most free bytes.
  std::vector<PartlyUsedSegment> partly_used;
  /// Over the sites that this round has used, the failed request's included, and that earlier
  /// rounds used too: the sums of their largest requests now and before.
  std::uint64_t requests_now = 0;
  std::uint64_t requests_before = 0;
};

struct Failure {
  Moment moment;
  std::uint64_t size = 0;
  Level level;
  std::optional<std::uint64_t> device_free;
  std::uint64_t round = 0;
  /// Failures before this one with no step in between.
  std::uint64_t repeats = 0;
  OomLayout layout;
  /// The notebook's cell that it ended, if any.
  TextId ended_cell{};
};

struct DeviceState {
  /// Something was allocated, read or refused here. Metadata alone does not make a device used.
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
  /// How many of those ended a notebook's cell.
  std::uint64_t cells_ended = 0;
  Moment peak_moment;
  /// Counts new peaks; see SiteBytes.
  std::uint64_t peak_number = 1;
  std::uint32_t peak_round = 0;
  std::optional<Failure> last_oom;
  /// Counts failures, and is never reset.
  std::uint32_t failure_number = 0;
  /// With the older live blocks, these are what was live at the peak and at the last failure. Of
  /// very many, the smallest are left out.
  std::vector<Block> freed_since_peak;
  std::vector<Block> freed_since_failure;
  /// The reading with the least free memory.
  std::optional<DriverView> fullest;
  std::optional<DriverView> latest_read;
  /// Allocated bytes at each step's end or reading, and the highest in between.
  Curve curve;
  std::uint64_t peak_since_sample = 0;
  std::uint64_t segments_added = 0;
  std::uint64_t driver_microseconds = 0;
  /// Runs of the cycle collector that freed blocks here: how many, and the latest and the largest.
  std::uint64_t collections = 0;
  std::uint64_t last_collection = 0;
  std::uint64_t last_collected = 0;
  std::uint64_t most_collected = 0;
  /// By address.
  std::map<std::uint64_t, Segment> segments;
  std::map<TextId, TextId> metadata;
};

/// A site's live bytes, now and at its device's peak. Copying every site at each new peak would
/// be slow, so a site saves its value when it first changes after one.
struct SiteBytes {
  std::uint64_t live = 0;
  std::uint64_t saved = 0;
  std::uint64_t saved_for_peak = 0;
  DeviceId device{};
  SiteTrend trend;
};

/// The calls of `empty_cache` from one site.
struct Releases {
  std::uint64_t calls = 0;
  std::uint64_t microseconds = 0;
  std::uint64_t segments = 0;
  std::uint64_t bytes = 0;
};

/// The first and the latest time that a search met a holder of host memory.
struct HolderReadings {
  event::Held first;
  event::Held latest;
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

/// One run of a notebook's cell.
struct CellRun {
  TextId name{};
  Time began = 0;
  /// The ledger's counts when it began and ended.
  std::uint64_t first_step = 0;
  std::uint64_t first_round = 0;
  std::uint64_t last_step = 0;
  std::uint64_t last_round = 0;
  std::map<DeviceId, Span> spans{};
  /// Empty while it runs.
  std::optional<event::CellEnd> end{};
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
  /// The latest event was a step.
  bool at_step_edge = false;
  /// Steps and iterations: the clock by which growth is measured.
  std::uint64_t rounds = 0;
  std::uint64_t cache_releases = 0;
  std::map<SiteId, Releases> releases;
  /// The segments removed since the last allocation, which a release may claim.
  Releases unclaimed;
  std::uint64_t blocks_in_use = 0;
  std::uint64_t most_blocks_in_use = 0;
  std::map<SiteId, event::Held> holders;
  std::map<TextId, HolderReadings> host_holders;
  std::map<event::Gauge, Curve> gauges;
  /// The latest at a peak, and the one that followed the latest failure.
  std::optional<event::Inventory> peak_inventory;
  std::optional<event::Inventory> failure_inventory;
  /// By DeviceId, BlockId and SiteId.
  std::vector<DeviceState> devices;
  std::vector<Block> blocks;
  std::vector<SiteBytes> sites;
  /// Oldest first.
  std::vector<OpenStage> open_stages;
  /// By name and whether the stage is automatic.
  std::map<std::pair<TextId, bool>, StageTotals> stages;
  /// The latest that took or freed memory, or failed. Oldest first.
  std::vector<CellRun> cells;
};

/// The element at `id`, after growing `items` to have one.
template <class Item, class Id>
Item& grown_to(std::vector<Item>& items, Id id) {
  if (index_of(id) >= items.size()) [[unlikely]] {
    items.resize(index_of(id) + 1);
  }
  return items[index_of(id)];
}

/// The process's memory on the host that is no file's, at the last reading.
inline std::uint64_t own_host_bytes(const LedgerState& state) {
  const auto other = state.gauges.find(event::Gauge::other_anonymous);
  std::uint64_t bytes = other == state.gauges.end() ? 0 : other->second.latest;
  for (const DeviceId id : {DeviceId::cpu, DeviceId::pinned}) {
    if (index_of(id) < state.devices.size()) bytes += state.devices[index_of(id)].now.allocated;
  }
  return bytes;
}

inline std::uint64_t bytes_at_peak(const LedgerState& state, const SiteBytes& site) {
  if (index_of(site.device) >= state.devices.size()) return 0;
  const bool changed = site.saved_for_peak == state.devices[index_of(site.device)].peak_number;
  return changed ? site.saved : site.live;
}

}  // namespace memgauge
