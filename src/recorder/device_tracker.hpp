#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ledger/block_numbers.hpp"
#include "recorder/event_stream.hpp"
#include "tracking/tracker.hpp"

namespace memgauge::recorder {

/// What a framework's own counters say about a device.
struct Counters {
  Level now;
  /// Since the counters were last reset, by anybody. Not every framework has it.
  std::optional<Level> peak;
  std::uint64_t retries = 0;
  std::uint64_t ooms = 0;
};

/// Turns addresses and counters into events, and keeps the ledger equal to the allocator's own
/// totals: where the two differ, the allocator wins. Needs the event stream's lock.
class DeviceTracker {
 public:
  DeviceTracker(EventStream& events, tracking::Tracker& tracker)
      : events_(&events), tracker_(&tracker) {}

  DeviceId id_of(probes::TorchDevice device);

  void allocate(const tracking::Allocation& call, DeviceId device, SiteId site, TextId stage);
  void on(const probes::RanOut& call, DeviceId device, SiteId site, TextId stage);
  void on(const tracking::Free& call) { free(id_of(call.device), call); }
  void on(const tracking::UncachedFree& call);
  void on(const probes::UsedAsWorkspace& call) { assign_use(call.address, Use::workspace, {}); }
  void on(const probes::BecameReusable& call);
  void on(const probes::UsedOnStream& call);
  void on(const probes::SegmentRemoved& call);
  void on(const probes::ReservedRead& call);

  /// Does nothing unless a live block, whose use is not known yet, starts at `address`.
  void assign_use(std::uint64_t address, Use use, TextId module);

  /// For the operator layer. The blocks that are allocated from now on are this operator's.
  void set_running_operator(TextId name) { running_operator_ = name; }
  /// These do nothing unless a live block starts at `address`. A block is described only once.
  void describe(std::uint64_t address, TextId made_by, TextId type);
  void note_read(std::uint64_t address);

  /// Calls `visit(address, block)`.
  template <class Visit>
  void for_each_live_block(Visit visit) const {
    for (const Tracked& device : devices_) {
      for (const auto& [address, block] : device.blocks) {
        if (state_of(block) == BlockState::live) visit(address, block_of(block));
      }
    }
  }

  [[nodiscard]] std::optional<BlockId> live_block_at(std::uint64_t address) const;

  /// CPU tensors that are neither shared nor mapped from a file.
  [[nodiscard]] std::uint64_t private_cpu_bytes() const;

  /// Checks a hooked device against its counters, or updates a device that has only counters.
  /// `change_mark` is the tracker's, from before the counters were read.
  void take_counters(DeviceId device, const Counters& counters, std::uint64_t change_mark);

  /// We have just reset the device's peak counter.
  void peak_counter_was_reset(DeviceId device);

  void use_counters(DeviceId device);
  [[nodiscard]] bool uses_counters(DeviceId device) const;

  /// Since the process began, whatever was reset or restarted since.
  [[nodiscard]] std::uint64_t retries(DeviceId device) const;
  [[nodiscard]] std::uint64_t ooms(DeviceId device) const;

 private:
  struct AddressHash {
    std::size_t operator()(std::uint64_t address) const { return mix(0, address); }
  };
  struct Tracked {
    tsl::robin_map<std::uint64_t, BlockId, AddressHash> blocks;
    /// The blocks that PyTorch's totals leave out: their addresses and sizes, and their sum.
    tsl::robin_map<std::uint64_t, std::uint64_t, AddressHash> uncached;
    std::uint64_t uncached_bytes = 0;
    bool counted = false;
    Level peak_counter;
    std::uint64_t retries = 0;
    std::uint64_t retry_counter = 0;
    std::uint64_t ooms = 0;
  };

  Tracked& tracked(DeviceId device) { return grown_to(devices_, device); }
  [[nodiscard]] BlockState state_of(BlockId block) const;
  [[nodiscard]] const Block& block_of(BlockId block) const {
    return events_->ledger().state().blocks[index_of(block)];
  }
  void retire(BlockId block);
  void free(DeviceId device, const tracking::Free& call);
  /// PyTorch's totals, and the blocks that they leave out.
  Level with_uncached(DeviceId device, Level level) {
    const std::uint64_t bytes = tracked(device).uncached_bytes;
    return {level.allocated + bytes, level.reserved + bytes};
  }
  void reconcile(DeviceId device, Level level, bool must_match) {
    if (events_->ledger().device(device).now != level) [[unlikely]] {
      correct(device, level, must_match);
    }
  }
  [[gnu::cold]] void correct(DeviceId device, Level level, bool must_match);

  EventStream* events_;
  tracking::Tracker* tracker_;
  BlockNumbers block_numbers_;
  std::vector<Tracked> devices_;
  /// By PyTorch's index, for CUDA and then XPU. DeviceId::process until first used.
  std::array<std::array<DeviceId, probes::TorchDevice::most_indexes>, 2> gpu_ids_{};
  std::uint64_t shared_cpu_bytes_ = 0;
  TextId running_operator_{};
};

}  // namespace memgauge::recorder
