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

template <class Record>
auto fields(Record& r) {
  using Type = std::remove_const_t<Record>;
  using std::same_as, std::tie;
  if constexpr (same_as<Type, Level>) {
    return tie(r.allocated, r.reserved);
  } else if constexpr (same_as<Type, Site>) {
    return tie(r.device, r.stack, r.stage, r.phase, r.without_gradients, r.shared, r.adopted,
               r.stream, r.pool_high, r.pool_low, r.module, r.origin, r.use);
  } else if constexpr (same_as<Type, event::Reusable>) {
    return tie(r.block);
  } else if constexpr (same_as<Type, event::StreamUse>) {
    return tie(r.block, r.stream);
  } else if constexpr (same_as<Type, event::SegmentAdd>) {
    return tie(r.device, r.site, r.address, r.size, r.expandable, r.microseconds);
  } else if constexpr (same_as<Type, event::SegmentRemove>) {
    return tie(r.device, r.address, r.size);
  } else if constexpr (same_as<Type, event::OutOfMemory>) {
    return tie(r.device, r.site, r.size, r.device_free);
  } else if constexpr (same_as<Type, event::CacheRelease>) {
    return tie(r.site, r.microseconds, r.pool_high, r.pool_low);
  } else if constexpr (same_as<Type, event::Pool>) {
    return tie(r.device, r.action, r.pool_high, r.pool_low);
  } else if constexpr (same_as<Type, event::Totals>) {
    return tie(r.device, r.now, r.peak);
  } else if constexpr (same_as<Type, event::Retries>) {
    return tie(r.device, r.count);
  } else if constexpr (same_as<Type, event::Fact>) {
    return tie(r.device, r.key, r.value);
  } else if constexpr (same_as<Type, event::StageBegin>) {
    return tie(r.stage, r.name, r.automatic, r.resumed);
  } else if constexpr (same_as<Type, event::StageEnd>) {
    return tie(r.stage);
  } else if constexpr (same_as<Type, event::Step> || same_as<Type, event::Iteration>) {
    return tie();
  } else if constexpr (same_as<Type, event::DriverRead>) {
    return tie(r.device, r.total, r.free, r.own);
  } else if constexpr (same_as<Type, event::Reassign>) {
    return tie(r.block, r.site);
  } else if constexpr (same_as<Type, event::Collected>) {
    return tie(r.block, r.collection);
  } else if constexpr (same_as<Type, event::Held>) {
    return tie(r.site, r.name, r.how, r.bytes, r.items, r.most_items, r.kept_at);
  } else if constexpr (same_as<Type, event::HostRead>) {
    return tie(r.gauge, r.bytes);
  } else if constexpr (same_as<Type, Sample>) {
    return tie(r.time, r.step, r.round, r.low, r.high);
  } else if constexpr (same_as<Type, Curve>) {
    return tie(r.samples, r.stride, r.room, r.latest);
  } else if constexpr (same_as<Type, Mark>) {
    return tie(r.round, r.step, r.requested, r.size, r.blocks);
  } else if constexpr (same_as<Type, Streak>) {
    return tie(r.first, r.highest, r.highs, r.rising_steps, r.longest_wait, r.recent_wait, r.falls,
               r.highest_fallen);
  } else if constexpr (same_as<Type, SiteTrend>) {
    return tie(r.round, r.step, r.largest, r.largest_before, r.collected);
  } else if constexpr (same_as<Type, PinnedSegment>) {
    return tie(r.size, r.free, r.made_for, r.holding);
  } else if constexpr (same_as<Type, Scene>) {
    return tie(r.events, r.largest_hole, r.pending, r.cached, r.pinned, r.requests_now,
               r.requests_before);
  } else if constexpr (same_as<Type, Releases>) {
    return tie(r.calls, r.microseconds, r.segments, r.bytes);
  } else if constexpr (same_as<Type, Sightings>) {
    return tie(r.first, r.latest);
  } else if constexpr (same_as<Type, DriverView>) {
    return tie(r.read, r.level, r.step);
  } else if constexpr (same_as<Type, Block>) {
    return tie(r.device, r.site, r.state, r.address, r.size, r.requested, r.peaks_before);
  } else if constexpr (same_as<Type, Segment>) {
    return tie(r.size, r.site, r.expandable);
  } else if constexpr (same_as<Type, Moment>) {
    return tie(r.site, r.step, r.time);
  } else if constexpr (same_as<Type, Failure>) {
    return tie(r.moment, r.size, r.level, r.device_free, r.round, r.repeats, r.scene);
  } else if constexpr (same_as<Type, DeviceState>) {
    return tie(r.used, r.now, r.peak, r.window, r.requested, r.pending, r.window_active, r.events,
               r.retries, r.ooms, r.peak_moment, r.peak_number, r.last_oom, r.fullest,
               r.latest_read, r.curve, r.peak_since_sample, r.segments_added, r.driver_microseconds,
               r.collections, r.last_collection, r.last_collected, r.most_collected, r.segments,
               r.facts);
  } else if constexpr (same_as<Type, Span>) {
    return tie(r.begin, r.end, r.peak, r.peak_active);
  } else if constexpr (same_as<Type, OpenStage>) {
    return tie(r.entry, r.spans);
  } else if constexpr (same_as<Type, StageTotals::OnDevice>) {
    return tie(r.highest, r.retained, r.most_retained);
  } else if constexpr (same_as<Type, StageTotals>) {
    return tie(r.order, r.calls, r.devices);
  } else if constexpr (same_as<Type, LedgerState>) {
    return tie(r.time, r.steps, r.rounds, r.cache_releases, r.releases, r.unclaimed,
               r.blocks_in_use, r.most_blocks_in_use, r.holders, r.host_holders, r.gauges,
               r.open_stages, r.stages);
  } else {
    return tie(r.first, r.second);
  }
}

/// The low bits of the number that starts an event. The rest is its first field.
enum class Tag : std::uint8_t { allocate, free, free_pending, other };
constexpr unsigned tag_bits = 2;

/// Device addresses are multiples of this, so differences are stored in this unit.
constexpr std::uint64_t address_unit = 512;

/// What a training loop allocates again and again. An allocation names it by number.
struct Shape {
  SiteId site{};
  DeviceId device{};
  std::uint64_t size = 0;
  std::uint64_t requested = 0;

  bool operator==(const Shape&) const = default;
};

}  // namespace memgauge::formats
