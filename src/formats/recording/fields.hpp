#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "ledger/state.hpp"
#include "model/catalog.hpp"
#include "model/event.hpp"

// The numbers of a recording's records and fields, for both the encoder and the decoder.
// To add one, take an unused number and list it in docs/recording-format.md. A number that has been
// released never changes its meaning and is never used again, even if its field is removed.
namespace memgauge::formats {

struct TextRecord {
  std::string_view text;
};

struct DeviceNameRecord {
  std::string_view name;
};

/// What a training loop allocates again and again. An allocation names it by number.
struct AllocationKey {
  SiteId site{};
  TextId stage{};
  DeviceId device{};
  bool has_address = false;
  std::uint64_t size = 0;
  /// The size less the requested size.
  std::uint64_t padding = 0;

  bool operator==(const AllocationKey&) const = default;
};

struct DeviceRecord {
  DeviceId device{};
  DeviceState state;
};

struct SiteRecord {
  DeviceId device{};
  SiteId site{};
  std::uint64_t at_peak = 0;
  SiteTrend trend;
  std::optional<GrowthRun> run;
};

/// A record's number. Zero for a type that is stored only inside others.
template <class Record>
constexpr std::uint64_t record_kind = 0;

// `fields(record, f)` calls `f(number, field)` for each field.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define FIELDS(Type, ...)                                             \
  template <class Record, class Visit>                                \
    requires std::same_as<std::remove_const_t<Record>, Type>          \
  void fields([[maybe_unused]] Record& r, [[maybe_unused]] Visit f) { \
    __VA_ARGS__;                                                      \
  }
#define RECORD(kind, Type, ...)                            \
  template <>                                              \
  inline constexpr std::uint64_t record_kind<Type> = kind; \
  FIELDS(Type, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

// Events.
RECORD(2, event::Reusable, f(1, r.block))
RECORD(3, event::StreamUse, f(1, r.block), f(2, r.stream))
RECORD(4, event::SegmentAdd, f(1, r.device), f(2, r.site), f(3, r.address), f(4, r.size),
       f(5, r.expandable), f(6, r.microseconds))
RECORD(5, event::SegmentRemove, f(1, r.device), f(2, r.address), f(3, r.size))
RECORD(6, event::OutOfMemory, f(1, r.device), f(2, r.site), f(3, r.size), f(4, r.device_free),
       f(5, r.stage))
RECORD(7, event::CacheRelease, f(1, r.site), f(2, r.microseconds), f(3, r.pool_high),
       f(4, r.pool_low))
RECORD(8, event::Pool, f(1, r.device), f(2, r.action), f(3, r.pool_high), f(4, r.pool_low))
RECORD(9, event::Totals, f(1, r.device), f(2, r.now), f(3, r.peak))
RECORD(10, event::Retries, f(1, r.device), f(2, r.count))
RECORD(11, event::Metadata, f(1, r.device), f(2, r.key), f(3, r.value))
RECORD(12, event::StageBegin, f(1, r.stage), f(2, r.name), f(3, r.automatic), f(4, r.resumed))
RECORD(13, event::StageEnd, f(1, r.stage))
RECORD(14, event::Step, )
RECORD(15, event::DriverRead, f(1, r.device), f(2, r.total), f(3, r.free), f(4, r.own))
RECORD(16, event::Iteration, )
RECORD(17, event::Reassign, f(1, r.block), f(2, r.site))
RECORD(18, event::Collected, f(1, r.block), f(2, r.collection))
RECORD(19, event::Held, f(1, r.site), f(2, r.name), f(3, r.how), f(4, r.bytes), f(5, r.items),
       f(6, r.most_items), f(7, r.kept_at))
RECORD(20, event::HostRead, f(1, r.gauge), f(2, r.bytes))
RECORD(30, event::Described, f(1, r.block), f(2, r.made_by), f(3, r.type))
RECORD(31, event::Read, f(1, r.block))
RECORD(32, event::Inventory, f(1, r.at_failure), f(2, r.has_optimizer), f(3, r.backward_follows),
       f(4, r.optimizer_line), f(5, r.eval_line), f(6, r.round), f(7, r.groups), f(8, r.operands))
RECORD(33, event::CellBegin, f(1, r.name))
RECORD(34, event::CellEnd, f(1, r.exception), f(2, r.ran_out))

// Definitions.
RECORD(21, TextRecord, f(1, r.text))
RECORD(22, DeviceNameRecord, f(1, r.name))
RECORD(23, Frame, f(1, r.caller), f(2, r.file), f(3, r.function), f(4, r.line))
RECORD(24, Site, f(1, r.device), f(2, r.stack), f(3, r.phase), f(4, r.without_gradients),
       f(5, r.shared), f(6, r.adopted), f(7, r.stream), f(8, r.pool_high), f(9, r.pool_low),
       f(10, r.module), f(11, r.origin), f(12, r.use))
RECORD(25, AllocationKey, f(1, r.device), f(2, r.site), f(3, r.stage), f(4, r.size),
       f(5, r.padding), f(6, r.has_address))

// Parts of a checkpoint.
RECORD(26, LedgerState, f(1, r.time), f(2, r.steps), f(3, r.rounds), f(4, r.cache_releases),
       f(5, r.releases), f(6, r.unclaimed), f(7, r.blocks_in_use), f(8, r.most_blocks_in_use),
       f(9, r.holders), f(10, r.host_holders), f(11, r.gauges), f(12, r.open_stages),
       f(13, r.stages), f(14, r.at_step_edge), f(15, r.peak_inventory), f(16, r.failure_inventory),
       f(17, r.cells))
RECORD(27, DeviceRecord, f(1, r.device), f(2, r.state))
RECORD(28, Block, f(1, r.device), f(2, r.site), f(3, r.state), f(4, r.address), f(5, r.size),
       f(6, r.requested), f(7, r.peaks_before), f(8, r.failures_before), f(9, r.round),
       f(10, r.made_by), f(11, r.type), f(12, r.read_after_peak))
RECORD(29, SiteRecord, f(1, r.device), f(2, r.site), f(3, r.at_peak), f(4, r.trend), f(5, r.run))

// Stored inside the above.
FIELDS(event::TensorGroup, f(1, r.site), f(2, r.requested), f(3, r.round), f(4, r.type),
       f(5, r.made_by), f(6, r.left), f(7, r.right), f(8, r.saved_for), f(9, r.retention),
       f(10, r.holder), f(11, r.kept_at), f(12, r.last_read), f(13, r.in_eval_mode),
       f(14, r.asks_for_checkpointing), f(15, r.is_untrained), f(16, r.count))
FIELDS(event::Operand, f(1, r.name), f(2, r.type), f(3, r.is_read))
FIELDS(Level, f(1, r.allocated), f(2, r.reserved))
FIELDS(Sample, f(1, r.time), f(2, r.step), f(3, r.round), f(4, r.low), f(5, r.high))
FIELDS(Curve, f(1, r.samples), f(2, r.stride), f(3, r.readings_left), f(4, r.latest))
FIELDS(SiteSample, f(1, r.round), f(2, r.step), f(3, r.requested), f(4, r.size), f(5, r.blocks))
FIELDS(GrowthRun, f(1, r.first), f(2, r.highest), f(3, r.highs), f(4, r.rising_steps),
       f(5, r.longest_wait), f(6, r.recent_wait), f(7, r.falls), f(8, r.highest_fallen))
FIELDS(SiteTrend, f(1, r.round), f(2, r.step), f(3, r.largest), f(4, r.largest_before),
       f(5, r.collected))
FIELDS(PartlyUsedSegment, f(1, r.size), f(2, r.free), f(3, r.made_for), f(4, r.live_bytes))
FIELDS(OomLayout, f(1, r.events), f(2, r.largest_hole), f(3, r.pending), f(4, r.cached),
       f(5, r.partly_used), f(6, r.requests_now), f(7, r.requests_before))
FIELDS(Releases, f(1, r.calls), f(2, r.microseconds), f(3, r.segments), f(4, r.bytes))
FIELDS(HolderReadings, f(1, r.first), f(2, r.latest))
FIELDS(DriverView, f(1, r.read), f(2, r.level), f(3, r.step))
FIELDS(Segment, f(1, r.size), f(2, r.site), f(3, r.expandable))
FIELDS(Moment, f(1, r.site), f(2, r.step), f(3, r.time), f(4, r.stage))
FIELDS(Failure, f(1, r.moment), f(2, r.size), f(3, r.level), f(4, r.device_free), f(5, r.round),
       f(6, r.repeats), f(7, r.layout), f(8, r.ended_cell))
FIELDS(DeviceState, f(1, r.used), f(2, r.now), f(3, r.peak), f(4, r.window), f(5, r.requested),
       f(6, r.pending), f(7, r.window_active), f(8, r.events), f(9, r.retries), f(10, r.ooms),
       f(11, r.peak_moment), f(12, r.peak_number), f(13, r.last_oom), f(14, r.fullest),
       f(15, r.latest_read), f(16, r.curve), f(17, r.peak_since_sample), f(18, r.segments_added),
       f(19, r.driver_microseconds), f(20, r.collections), f(21, r.last_collection),
       f(22, r.last_collected), f(23, r.most_collected), f(24, r.segments), f(25, r.metadata),
       f(26, r.peak_round), f(27, r.failure_number), f(28, r.freed_since_peak),
       f(29, r.freed_since_failure), f(30, r.cells_ended))
FIELDS(Span, f(1, r.begin), f(2, r.end), f(3, r.peak), f(4, r.peak_active))
FIELDS(CellRun, f(1, r.name), f(2, r.began), f(3, r.first_step), f(4, r.first_round),
       f(5, r.last_step), f(6, r.last_round), f(7, r.spans), f(8, r.end))
FIELDS(OpenStage, f(1, r.entry), f(2, r.spans))
FIELDS(StageTotals::OnDevice, f(1, r.highest), f(2, r.retained), f(3, r.most_retained))
FIELDS(StageTotals, f(1, r.order), f(2, r.calls), f(3, r.devices))

#undef RECORD
#undef FIELDS

/// A map's entry.
template <class Pair, class Visit>
  requires requires { typename Pair::first_type; }
void fields(Pair& pair, Visit f) {
  f(1, pair.first), f(2, pair.second);
}

}  // namespace memgauge::formats
