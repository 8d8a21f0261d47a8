#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "model/ids.hpp"
#include "model/inventory.hpp"

namespace memgauge {

/// Microseconds since the process's monitor started.
using Time = std::uint64_t;

/// What an allocator has handed out, and what it holds from the driver.
struct Level {
  std::uint64_t allocated = 0;
  std::uint64_t reserved = 0;

  bool operator==(const Level&) const = default;
};

namespace event {

struct Allocate {
  BlockId block{};
  DeviceId device{};
  SiteId site{};
  /// Zero for host memory, whose addresses say nothing about fragmentation.
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t requested = 0;
  TextId stage{};
};

struct Free {
  BlockId block{};
  /// Other streams still use the block: a Reusable follows.
  bool pending = false;
};

struct Reusable {
  BlockId block{};
};

/// `record_stream`.
struct StreamUse {
  BlockId block{};
  std::uint64_t stream = 0;
};

/// A new segment, or a newly mapped range of an expandable one.
struct SegmentAdd {
  DeviceId device{};
  SiteId site{};
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  bool expandable = false;
  /// Spent in the driver for it, failed tries and the frees that made room included.
  std::uint64_t microseconds = 0;
};

struct SegmentRemove {
  DeviceId device{};
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

struct OutOfMemory {
  DeviceId device{};
  SiteId site{};
  std::uint64_t size = 0;
  std::optional<std::uint64_t> device_free;
  TextId stage{};
};

/// `empty_cache` has returned, for all devices. The segments that it removed came before.
struct CacheRelease {
  SiteId site{};
  std::uint64_t microseconds = 0;
  std::uint64_t pool_high = 0;
  std::uint64_t pool_low = 0;
};

enum class PoolAction : std::uint8_t { begin, end, release };

/// A private pool of a CUDA graph or a `MemPool`.
struct Pool {
  DeviceId device{};
  PoolAction action{};
  std::uint64_t pool_high = 0;
  std::uint64_t pool_low = 0;
};

/// Totals that were read rather than counted, and their highest values since the last Totals.
struct Totals {
  DeviceId device{};
  Level now;
  Level peak;
};

/// The allocator emptied its cache and tried again this many more times.
struct Retries {
  DeviceId device{};
  std::uint64_t count = 0;
};

/// A named value that holds until it is set again. The keys are in metadata.hpp.
struct Metadata {
  DeviceId device{};
  TextId key{};
  TextId value{};
};

struct StageBegin {
  StageId stage{};
  /// None for a watch, which measures for the program and is left out of reports.
  TextId name{};
  /// A phase that memgauge found, not a stage that somebody named.
  bool automatic = false;
  /// Continues a call that another phase interrupted.
  bool resumed = false;
};

struct StageEnd {
  StageId stage{};
};

/// One training step is complete.
struct Step {};

/// The driver's view of a device, taken while the allocator's reserved bytes stood still.
struct DriverRead {
  DeviceId device{};
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  /// What this process holds.
  std::optional<std::uint64_t> own;
};

/// A loop has come round again without a step, as evaluation's does for each batch.
struct Iteration {};

/// A notebook's cell begins to run. Cells do not nest.
struct CellBegin {
  /// "Cell 7".
  TextId name{};
};

struct CellEnd {
  /// The type of the exception that ended it, if one did.
  TextId exception{};
  /// That exception says that a GPU ran out of memory.
  bool ran_out = false;
};

/// More is known about a live block than when it was allocated.
struct Reassign {
  BlockId block{};
  SiteId site{};
};

/// The Free that follows is the work of the host language's cycle collector.
struct Collected {
  BlockId block{};
  /// Which run of the collector.
  std::uint64_t collection = 0;
};

enum class Hold : std::uint8_t {
  tensors,
  /// The tensors are much smaller than the blocks that they keep alive.
  views,
  graphs,
  /// Unreachable objects that refer to each other.
  cycle,
  /// Python objects in a dataset that forked workers read.
  dataset,
  /// A module or a tensor that has the same hook `items` times.
  hooks,
  /// A DataLoader with `items` workers, which keep `most_items` batches ready.
  loader
};

/// A search of the program's objects found what holds a site's blocks, or without a site, what
/// holds host memory other than tensors.
struct Held {
  SiteId site{};
  TextId name{};
  Hold how{};
  std::uint64_t bytes = 0;
  /// For a container: its length, and the most that it will take.
  std::uint64_t items = 0;
  std::optional<std::uint64_t> most_items;
  /// One frame: the line that seems to add to the holder.
  StackId kept_at{};
};

/// The operator layer saw which operator allocated a block, and if it is a result, its
/// `TensorType`.
struct Described {
  BlockId block{};
  TextId made_by{};
  TextId type{};
};

/// An operator that was given the block has finished.
struct Read {
  BlockId block{};
};

enum class Gauge : std::uint8_t {
  /// Resident memory that is neither a file's, nor shared, nor a CPU tensor's.
  other_anonymous,
  /// Pages that a forked process has to itself.
  unshared,
  /// Freed by the program, and not returned to the kernel.
  malloc_free
};

struct HostRead {
  Gauge gauge{};
  std::uint64_t bytes = 0;
};

}  // namespace event

/// A new one also needs a RECORD line in formats/recording/fields.hpp.
using Event =
    std::variant<event::Allocate, event::Free, event::Reusable, event::StreamUse, event::SegmentAdd,
                 event::SegmentRemove, event::OutOfMemory, event::CacheRelease, event::Pool,
                 event::Totals, event::Retries, event::Metadata, event::StageBegin, event::StageEnd,
                 event::Step, event::DriverRead, event::Iteration, event::Reassign,
                 event::Collected, event::Held, event::HostRead, event::Described, event::Read,
                 event::Inventory, event::CellBegin, event::CellEnd>;

}  // namespace memgauge
