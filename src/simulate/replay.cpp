#include "simulate/replay.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "formats/history_file.hpp"
#include "model/allocator_pools.hpp"
#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/size.hpp"

namespace memgauge::simulate {
namespace {

/// A private pool keeps its blocks apart, as a stream of its own would.
std::uint64_t stream_of(const Site& site) {
  if (site.pool_high == 0 && site.pool_low == 0) return site.stream;
  return hash_of(site.stream, site.pool_high, site.pool_low) << 4U;
}

/// Repeats one device's recorded requests on a real allocator.
class Replayer {
 public:
  Replayer(const std::string& device, Allocator& allocator, bool rebuilds_layout)
      : name_(&device), allocator_(&allocator), rebuilds_layout_(rebuilds_layout) {}

  void see(const History& history, const Event& next) {
    if (!result_.passed_the_rest) return;
    if (!find_device(history)) return;
    if (!has_started_) {
      start_if_due(next);
      return;
    }
    std::visit(Overloaded{[this](const event::Allocate& e) { on(e); },
                          [this](const event::OutOfMemory& e) { on(e); },
                          // A block that other streams still use is of no use until they are done.
                          [this](const event::Free& e) {
                            if (!e.pending) release(e.block);
                          },
                          [this](const event::Reusable& e) { release(e.block); },
                          [this](const event::CacheRelease&) { allocator_->empty_cache(); },
                          [this](const event::SegmentRemove& e) { on(e); }, [](const auto&) {}},
               next);
  }

  /// Events are missing, so what was live is unknown until here. It starts again from this state.
  void resume(const History& history) {
    if (!result_.passed_the_rest || !find_device(history)) return;
    for (const auto& [address, block] : std::exchange(live_, {})) allocator_->free(block);
    allocator_->empty_cache();
    start();
    result_.starts_empty = false;
  }

  Replayed finish(const History& history) {
    if (find_device(history) && !has_started_) start();
    return result_;
  }

 private:
  [[nodiscard]] const LedgerState& state() const { return history_->ledger.state(); }

  bool find_device(const History& history) {
    history_ = &history;
    if (device_ == DeviceId::process)
      device_ = history.catalog.find_device(*name_).value_or(device_);
    return device_ != DeviceId::process;
  }

  /// The ledger has applied `next` already, so it becomes part of the starting state.
  void start_if_due(const Event& next) {
    const bool is_due = std::visit(
        [this](const auto& kind) {
          if constexpr (requires { kind.device, kind.site; }) {
            return kind.device == device_ && !history_->catalog[kind.site].adopted;
          } else if constexpr (requires { kind.pending; }) {
            const Block& block = state().blocks[index_of(kind.block)];
            return block.device == device_ && !kind.pending;
          } else {
            return false;
          }
        },
        next);
    if (!is_due) return;
    start();
    if (const auto* const failure = std::get_if<event::OutOfMemory>(&next)) on(*failure);
  }

  void start() {
    has_started_ = true;
    is_snapshot_ = find_metadata(history_->catalog, history_->ledger.device(device_),
                                 metadata::source) == "snapshot";
    std::map<std::uint64_t, Block> blocks;
    for (const Block& block : state().blocks) {
      if (block.device == device_ && block.state != BlockState::unused)
        blocks[block.address] = block;
    }
    result_.starts_empty = blocks.empty();
    if (rebuilds_layout_ && !blocks.empty()) {
      rebuild(blocks);
      return;
    }
    for (const auto& [address, block] : blocks) keep(address, block.requested, block.site);
  }

  /// Holes are filled until the end, so that each block can only land where it was.
  void rebuild(const std::map<std::uint64_t, Block>& blocks) {
    std::vector<void*> fillers;
    std::uint64_t covered = 0;
    for (const auto& [start, segment] : history_->ledger.device(device_).segments) {
      const std::uint64_t end = start + segment.size;
      const std::uint64_t stream = stream_of(history_->catalog[segment.site]);
      auto block = blocks.lower_bound(start);
      const bool has_block = block != blocks.end() && block->first < end;
      const bool is_small = has_block ? block->second.size <= largest_small_block
                                      : segment.size == small_segment ||
                                            (segment.expandable && segment.size % large_page != 0);
      if (!segment.expandable && !is_small)
        allocator_->free(allocator_->allocate(segment.size, stream));
      const auto fill_until = [&](std::uint64_t limit) {
        for (covered = std::max(covered, start); covered < limit;) {
          const std::uint64_t size =
              std::min(limit - covered, is_small ? largest_small_block : UINT64_MAX);
          if (is_small || size > largest_small_block)
            fillers.push_back(allocator_->allocate(size, stream));
          covered += size;
        }
      };
      for (; block != blocks.end() && block->first < end; ++block) {
        fill_until(block->first);
        keep(block->first, block->second.size, block->second.site);
        covered = block->first + block->second.size;
      }
      fill_until(end);
    }
    for (void* const filler : fillers) allocator_->free(filler);
  }

  void keep(std::uint64_t address, std::uint64_t size, SiteId site) {
    void* const block =
        allocator_->allocate(std::max<std::uint64_t>(size, 1), stream_of(history_->catalog[site]));
    live_[address] = block;
    if (block != nullptr) return;
    result_.passed_the_rest = false;
    result_.fail_step = state().steps;
  }

  void on(const event::Allocate& made) {
    if (made.device != device_) return;
    result_.last_failed_again = has_emptied_ = false;
    keep(made.address, made.requested, made.site);
  }

  /// The program went on without this block, so if it succeeds now it is given back.
  void on(const event::OutOfMemory& failure) {
    if (failure.device != device_) return;
    void* const block =
        allocator_->allocate(failure.size, stream_of(history_->catalog[failure.site]));
    result_.last_failed_again = block == nullptr;
    result_.failed_again += block == nullptr ? 1 : 0;
    allocator_->free(block);
  }

  /// A snapshot has no entry for `empty_cache`, only the segments that it freed.
  void on(const event::SegmentRemove& removal) {
    if (is_snapshot_ && removal.device == device_ && !std::exchange(has_emptied_, true)) {
      allocator_->empty_cache();
    }
  }

  /// By address, since a recording numbers its blocks afresh in each chunk.
  void release(BlockId id) {
    const Block& block = state().blocks[index_of(id)];
    const auto live = block.device == device_ ? live_.find(block.address) : live_.end();
    if (live == live_.end()) return;
    allocator_->free(live->second);
    live_.erase(live);
    has_emptied_ = false;
  }

  const std::string* name_;
  Allocator* allocator_;
  bool rebuilds_layout_;
  const History* history_ = nullptr;
  /// `process` until the recording has named it.
  DeviceId device_ = DeviceId::process;
  bool has_started_ = false;
  bool is_snapshot_ = false;
  bool has_emptied_ = false;
  std::unordered_map<std::uint64_t, void*> live_;
  Replayed result_;
};

}  // namespace

Replayed replay(const std::filesystem::path& recording, const std::string& device,
                Allocator& allocator, bool rebuilds_layout) {
  Replayer replayer(device, allocator, rebuilds_layout);
  return replayer.finish(formats::read_history(
      recording,
      {[&replayer](const History& history, const Event& next) { replayer.see(history, next); },
       [&replayer](const History& history, bool after_gap) {
         if (after_gap) replayer.resume(history);
       }}));
}

}  // namespace memgauge::simulate
