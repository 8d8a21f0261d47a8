#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "monitor/inventory_recorder.hpp"

// What is alive now, for somebody who asks. These take the event stream's lock.
namespace memgauge::monitor {

struct LiveTensors {
  /// Largest first.
  std::vector<TensorRow> rows;
  /// The bytes that only exceptions hold, and those that only a notebook's outputs hold.
  std::uint64_t in_tracebacks = 0;
  std::uint64_t in_outputs = 0;
};

/// With `own`, only its blocks.
InventoryRequest request_live_tensors(recorder::ProcessStream& events, std::string_view device,
                                      OwnAllocations* own);

LiveTensors describe_live_tensors(recorder::ProcessStream& events, std::string_view device,
                                  const InventoryRequest& request, const InventorySeen& seen);

struct OwnPeak {
  std::string device;
  std::uint64_t peak = 0;
  /// What is still allocated. Zero for a device that has only counters, which also has no lines.
  std::uint64_t left = 0;
  std::vector<LineBytes> lines;
};

/// For each device that was used.
std::vector<OwnPeak> describe_own_peaks(recorder::ProcessStream& events, OwnAllocations& own);

}  // namespace memgauge::monitor
