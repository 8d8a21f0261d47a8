#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>

#include "ledger/state.hpp"
#include "model/catalog.hpp"
#include "model/event.hpp"

// The order in which each record's fields are stored. The encoder and the decoder both follow it,
// so any change here is a new format version.
namespace memgauge::formats {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define FIELDS(Type, ...)                                    \
  template <class Record>                                    \
    requires std::same_as<std::remove_const_t<Record>, Type> \
  auto fields([[maybe_unused]] Record& r) {                  \
    return std::tie(__VA_ARGS__);                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

FIELDS(Level, r.allocated, r.reserved)
FIELDS(Site, r.device, r.stack, r.phase, r.without_gradients, r.shared, r.adopted, r.stream,
       r.pool_high, r.pool_low, r.module, r.origin, r.use)
FIELDS(event::Reusable, r.block)
FIELDS(event::StreamUse, r.block, r.stream)
FIELDS(event::SegmentAdd, r.device, r.site, r.address, r.size, r.expandable, r.microseconds)
FIELDS(event::SegmentRemove, r.device, r.address, r.size)
FIELDS(event::OutOfMemory, r.device, r.site, r.size, r.device_free, r.stage)
FIELDS(event::CacheRelease, r.site, r.microseconds, r.pool_high, r.pool_low)
FIELDS(event::Pool, r.device, r.action, r.pool_high, r.pool_low)
FIELDS(event::Totals, r.device, r.now, r.peak)
FIELDS(event::Retries, r.device, r.count)
FIELDS(event::Metadata, r.device, r.key, r.value)
FIELDS(event::StageBegin, r.stage, r.name, r.automatic, r.resumed)
FIELDS(event::StageEnd, r.stage)
FIELDS(event::Step, )
FIELDS(event::Iteration, )
FIELDS(event::DriverRead, r.device, r.total, r.free, r.own)
FIELDS(event::Reassign, r.block, r.site)
FIELDS(event::Collected, r.block, r.collection)
FIELDS(event::Held, r.site, r.name, r.how, r.bytes, r.items, r.most_items, r.kept_at)
FIELDS(event::HostRead, r.gauge, r.bytes)
FIELDS(Sample, r.time, r.step, r.round, r.low, r.high)
FIELDS(Curve, r.samples, r.stride, r.readings_left, r.latest)
FIELDS(SiteSample, r.round, r.step, r.requested, r.size, r.blocks)
FIELDS(GrowthRun, r.first, r.highest, r.highs, r.rising_steps, r.longest_wait, r.recent_wait,
       r.falls, r.highest_fallen)
FIELDS(SiteTrend, r.round, r.step, r.largest, r.largest_before, r.collected)
FIELDS(PartlyUsedSegment, r.size, r.free, r.made_for, r.live_bytes)
FIELDS(OomLayout, r.events, r.largest_hole, r.pending, r.cached, r.partly_used, r.requests_now,
       r.requests_before)
FIELDS(Releases, r.calls, r.microseconds, r.segments, r.bytes)
FIELDS(HolderReadings, r.first, r.latest)
FIELDS(DriverView, r.read, r.level, r.step)
FIELDS(Block, r.device, r.site, r.state, r.address, r.size, r.requested, r.peaks_before)
FIELDS(Segment, r.size, r.site, r.expandable)
FIELDS(Moment, r.site, r.step, r.time, r.stage)
FIELDS(Failure, r.moment, r.size, r.level, r.device_free, r.round, r.repeats, r.layout)
FIELDS(DeviceState, r.used, r.now, r.peak, r.window, r.requested, r.pending, r.window_active,
       r.events, r.retries, r.ooms, r.peak_moment, r.peak_number, r.last_oom, r.fullest,
       r.latest_read, r.curve, r.peak_since_sample, r.segments_added, r.driver_microseconds,
       r.collections, r.last_collection, r.last_collected, r.most_collected, r.segments, r.metadata)
FIELDS(Span, r.begin, r.end, r.peak, r.peak_active)
FIELDS(OpenStage, r.entry, r.spans)
FIELDS(StageTotals::OnDevice, r.highest, r.retained, r.most_retained)
FIELDS(StageTotals, r.order, r.calls, r.devices)
FIELDS(LedgerState, r.time, r.steps, r.rounds, r.cache_releases, r.releases, r.unclaimed,
       r.blocks_in_use, r.most_blocks_in_use, r.holders, r.host_holders, r.gauges, r.open_stages,
       r.stages)

#undef FIELDS

/// A map's entry.
template <class Pair>
  requires requires { typename Pair::first_type; }
auto fields(Pair& pair) {
  return std::tie(pair.first, pair.second);
}

/// The low bits of the number that starts an event. The rest is its first field.
enum class Tag : std::uint8_t { allocate, free, free_pending, other };
constexpr unsigned tag_bits = 2;

/// Device addresses are multiples of this, so differences are stored in this unit.
constexpr std::uint64_t address_unit = 512;

/// What a training loop allocates again and again. An allocation names it by number.
struct AllocationKey {
  SiteId site{};
  TextId stage{};
  DeviceId device{};
  std::uint64_t size = 0;
  std::uint64_t requested = 0;

  bool operator==(const AllocationKey&) const = default;
};

}  // namespace memgauge::formats
