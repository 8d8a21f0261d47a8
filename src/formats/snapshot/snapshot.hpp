#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/snapshot/pickle.hpp"
#include "model/catalog.hpp"

namespace memgauge::formats {

/// A PyTorch memory snapshot, in one shape for all of its layouts.
struct Snapshot {
  static constexpr std::uint64_t most_devices = 128;

  enum class Action : std::uint8_t {
    alloc,
    free_requested,
    free_completed,
    segment_alloc,
    segment_map,
    segment_free,
    oom
  };

  /// A block, a segment or what an entry of the trace is about.
  struct Range {
    std::uint64_t address = 0;
    /// For a block in a trace of PyTorch's, zero: that has only what was requested.
    std::uint64_t size = 0;
    std::uint64_t requested = 0;
    std::uint64_t stream = 0;
    std::uint64_t pool_high = 0;
    std::uint64_t pool_low = 0;
    /// Python's frames only.
    StackId stack = StackId::none;
    bool pending = false;
    bool expandable = false;
  };

  struct Entry {
    Action action{};
    /// Unix time in microseconds, or zero.
    std::uint64_t time = 0;
    /// For `oom`, the address is the device's free bytes.
    Range range;
  };

  struct Device {
    /// By address, when the snapshot was taken: at the end of the trace.
    std::map<std::uint64_t, Range> segments;
    std::map<std::uint64_t, Range> blocks;
    std::vector<Entry> trace;
  };

  std::map<std::uint64_t, Device> devices;
  std::optional<std::string> allocator_settings;
};

/// Throws Error, whose message goes on from the file's name.
Snapshot parse_snapshot(const Pickle& pickle, Catalog& catalog);

}  // namespace memgauge::formats
