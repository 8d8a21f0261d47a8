#include "formats/export/snapshot_writer.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "formats/export/pickle_writer.hpp"
#include "formats/history_file.hpp"
#include "formats/snapshot/snapshot.hpp"
#include "ledger/layout.hpp"
#include "memgauge/error.hpp"
#include "model/allocator_pools.hpp"
#include "model/metadata.hpp"
#include "model/overloaded.hpp"
#include "model/ranges.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

/// Writes each stack's list of frames once, and then refers to it. Every pass over a recording
/// numbers its stacks alike.
class Frames {
 public:
  explicit Frames(PickleWriter& pickle) : pickle_(&pickle) {}

  void write(const Catalog& catalog, SiteId site) {
    pickle_->text("frames");
    const StackId stack = catalog[site].stack;
    if (const auto known = lists_.find(stack); known != lists_.end()) {
      pickle_->repeat(known->second);
      return;
    }
    pickle_->begin_list();
    for (StackId at = stack; at != StackId::none; at = catalog[at].caller) {
      write_frame(catalog, catalog[at]);
      pickle_->append();
    }
    lists_[stack] = pickle_->remember();
  }

 private:
  void write_frame(const Catalog& catalog, const Frame& frame) {
    const auto [known, is_new] = frames_.try_emplace({frame.file, frame.function, frame.line});
    if (!is_new) {
      pickle_->repeat(known->second);
      return;
    }
    pickle_->begin_dictionary();
    pickle_->field("name", catalog[frame.function]);
    pickle_->field("filename", catalog[frame.file]);
    pickle_->field("line", frame.line);
    pickle_->end_dictionary();
    known->second = pickle_->remember();
  }

  PickleWriter* pickle_;
  std::unordered_map<StackId, std::uint32_t> lists_;
  std::map<std::tuple<TextId, TextId, std::uint32_t>, std::uint32_t> frames_;
};

/// Writes one device's trace. It keeps what the trace has shown, so that after missing events it
/// can lead to the next checkpoint's layout and stay consistent.
class TraceWriter {
 public:
  TraceWriter(PickleWriter& pickle, Frames& frames, std::string device, StepRange steps)
      : pickle_(&pickle), frames_(&frames), name_(std::move(device)), steps_(steps) {}

  void see(const History& history, const Event& event) {
    if (!follow(history)) return;
    const std::vector<Block>& blocks = history.ledger.state().blocks;
    std::visit(Overloaded{
                   [&](const event::Allocate& e) { allocate(blocks[index_of(e.block)]); },
                   [&](const event::Free& e) { release(blocks[index_of(e.block)], !e.pending); },
                   [&](const event::Reusable& e) { release(blocks[index_of(e.block)], true); },
                   [&](const event::SegmentAdd& e) {
                     if (e.device == id_) map(e.address, {e.size, e.site, e.expandable});
                   },
                   [&](const event::SegmentRemove& e) {
                     if (e.device == id_) unmap(e.address, e.size);
                   },
                   [&](const event::OutOfMemory& e) {
                     if (e.device != id_ || !begin_entry("oom", e.size, e.site)) return;
                     pickle_->field("device_free", e.device_free.value_or(0));
                     end_entry();
                   },
                   [](const auto&) {},
               },
               event);
  }

  void catch_up(const History& history) {
    if (!follow(history)) return;
    std::map<std::uint64_t, Block> wanted;
    for (const Block& block : history.ledger.state().blocks) {
      if (block.device == id_ && block.state != BlockState::unused) wanted[block.address] = block;
    }
    for (const auto& [address, block] : std::map(blocks_.begin(), blocks_.end())) {
      const auto same = wanted.find(address);
      const bool stays = same != wanted.end() && same->second.size == block.size &&
                         same->second.state >= block.state;
      if (!stays || same->second.state != block.state) release(block, !stays);
    }
    const auto& segments = history.ledger.device(id_).segments;
    for (const auto& [address, segment] : std::map(segments_)) {
      const auto same = segments.find(address);
      if (same == segments.end() || same->second.size != segment.size) unmap(address, segment.size);
    }
    for (const auto& [address, segment] : segments) {
      if (!segments_.contains(address)) map(address, segment);
    }
    // Blocks that were already freed come first, so that they cannot raise the peak.
    for (const BlockState state : {BlockState::pending, BlockState::live}) {
      for (const auto& [address, block] : wanted) {
        if (block.state != state || blocks_.contains(address)) continue;
        allocate(block);
        if (state == BlockState::pending) release(block, false);
      }
    }
  }

  /// The device as the trace leaves it.
  [[nodiscard]] LedgerState end_state() const {
    LedgerState state;
    grown_to(state.devices, id_).segments = segments_;
    for (const auto& [address, block] : blocks_) state.blocks.push_back(block);
    return state;
  }
  [[nodiscard]] DeviceId device() const { return id_; }
  [[nodiscard]] std::uint64_t entries() const { return entries_; }

 private:
  /// False once the range is over, or while the device is yet to appear.
  bool follow(const History& history) {
    history_ = &history;
    if (id_ == DeviceId::process) {
      id_ = history.catalog.find_device(name_).value_or(DeviceId::process);
    }
    if (clock_start_ == 0) {
      const DeviceState& process = history.ledger.device(DeviceId::process);
      const auto text = find_metadata(history.catalog, process, metadata::clock_start);
      clock_start_ = parse_number<Time>(text.value_or("")).value_or(0);
    }
    return id_ != DeviceId::process && history.ledger.state().steps < steps_.last;
  }

  bool begin_entry(std::string_view action, std::uint64_t size, SiteId site) {
    if (!steps_.holds(history_->ledger.state().steps + 1)) return false;
    ++entries_;
    const Site& known = history_->catalog[site];
    pickle_->begin_dictionary();
    pickle_->field("action", action);
    pickle_->field("size", size);
    pickle_->field("stream", known.stream);
    pickle_->field("time_us", clock_start_ + history_->ledger.state().time);
    if (known.pool_high != 0 || known.pool_low != 0) {
      pickle_->text("pool_id");
      pickle_->pair(known.pool_high, known.pool_low);
    }
    frames_->write(history_->catalog, site);
    return true;
  }

  void end_entry() {
    pickle_->end_dictionary();
    pickle_->append();
  }

  void block_entry(std::string_view action, const Block& block) {
    if (!begin_entry(action, block.requested, block.site)) return;
    pickle_->field("addr", block.address);
    pickle_->field("block_size", block.size);
    end_entry();
  }

  void segment_entry(std::string_view action, std::uint64_t address, const Segment& segment) {
    if (!begin_entry(action, segment.size, segment.site)) return;
    pickle_->field("addr", address);
    end_entry();
  }

  void allocate(const Block& block) {
    if (block.device != id_) return;
    (blocks_[block.address] = block).state = BlockState::live;
    block_entry("alloc", block);
  }

  void release(const Block& block, bool completes) {
    const auto shown = block.device == id_ ? blocks_.find(block.address) : blocks_.end();
    if (shown == blocks_.end()) return;
    if (shown->second.state == BlockState::live) block_entry("free_requested", shown->second);
    shown->second.state = BlockState::pending;
    if (!completes) return;
    block_entry("free_completed", shown->second);
    blocks_.erase(shown);
  }

  void map(std::uint64_t address, const Segment& segment) {
    segments_[address] = segment;
    segment_entry(segment.expandable ? "segment_map" : "segment_alloc", address, segment);
  }

  void unmap(std::uint64_t address, std::uint64_t size) {
    const auto after = segments_.upper_bound(address);
    if (after == segments_.begin()) return;
    Segment part = std::prev(after)->second;
    part.size = size;
    segment_entry(part.expandable ? "segment_unmap" : "segment_free", address, part);
    cut_range(segments_, address, address + size);
  }

  PickleWriter* pickle_;
  Frames* frames_;
  std::string name_;
  StepRange steps_;
  const History* history_ = nullptr;
  DeviceId id_ = DeviceId::process;
  Time clock_start_ = 0;
  std::uint64_t entries_ = 0;
  /// By address.
  std::unordered_map<std::uint64_t, Block> blocks_;
  std::map<std::uint64_t, Segment> segments_;
};

void write_segment(PickleWriter& pickle, Frames& frames, const Catalog& catalog,
                   std::uint64_t device, const PlacedSegment& placed) {
  const auto& [size, site, expandable] = placed.segment;
  pickle.begin_dictionary();
  pickle.text("blocks");
  pickle.begin_list();
  std::uint64_t allocated = 0;
  std::uint64_t active = 0;
  std::uint64_t requested = 0;
  placed.tile([&](std::uint64_t address, std::uint64_t bytes, const Block* found) {
    const Block block = found == nullptr ? Block{} : *found;
    constexpr std::array states{"inactive", "active_allocated", "active_pending_free"};
    allocated += block.state == BlockState::live ? block.size : 0;
    active += block.size;
    requested += block.requested;
    pickle.begin_dictionary();
    pickle.field("address", address);
    pickle.field("size", bytes);
    pickle.field("requested_size", block.requested);
    pickle.field("state", states.at(index_of(block.state)));
    frames.write(catalog, block.site);
    pickle.end_dictionary();
    pickle.append();
  });
  const bool is_small = expandable && !placed.blocks.empty()
                            ? placed.blocks.front()->size <= largest_small_block
                            : size <= small_segment;
  pickle.field("device", device);
  pickle.field("address", placed.address);
  pickle.field("total_size", size);
  pickle.field("allocated_size", allocated);
  pickle.field("active_size", active);
  pickle.field("requested_size", requested);
  pickle.field("stream", catalog[site].stream);
  pickle.field("segment_type", is_small ? "small" : "large");
  pickle.text("segment_pool_id");
  pickle.pair(catalog[site].pool_high, catalog[site].pool_low);
  pickle.text("is_expandable");
  pickle.boolean(expandable);
  frames.write(catalog, site);
  pickle.end_dictionary();
}

/// The devices whose blocks lie in segments, by their numbers.
std::map<std::uint64_t, std::string> devices_to_write(const ProcessReport& process) {
  std::map<std::uint64_t, std::string> devices;
  for (const DeviceReport& device : process.devices) {
    const std::string_view name = device.device;
    const auto number = parse_number<std::uint64_t>(name.substr(name.rfind(':') + 1));
    if (number && *number < Snapshot::most_devices && device.source != "counters" &&
        device.peak_reserved.value_or(0) > 0) {
      devices[*number] = name;
    }
  }
  if (devices.empty()) {
    throw Error(
        "a snapshot holds the blocks of PyTorch's GPU allocator, and this process recorded none; "
        "try --to perfetto or --to csv");
  }
  return devices;
}

}  // namespace

std::uint64_t write_snapshot(const ProcessReport& process, StepRange steps, system::OutputFile& out,
                             const Progress& progress) {
  const auto devices = devices_to_write(process);
  PickleWriter pickle(out);
  Frames frames(pickle);
  std::vector<std::tuple<std::uint64_t, DeviceId, LedgerState>> ends;
  std::uint64_t entries = 0;
  History history;
  pickle.begin_dictionary();
  pickle.text("device_traces");
  pickle.begin_list();
  // A list must be finished before the next, so each device takes a pass.
  for (std::uint64_t number = 0; number <= devices.rbegin()->first; ++number) {
    pickle.begin_list();
    if (devices.contains(number)) {
      TraceWriter trace(pickle, frames, devices.at(number), steps);
      const double share = 1.0 / static_cast<double>(devices.size());
      const double done = share * static_cast<double>(ends.size());
      history = read_history(process.recording,
                             {[&](const History& h, const Event& event) { trace.see(h, event); },
                              [&](const History& h, bool /*after_gap*/) { trace.catch_up(h); },
                              part_of(progress, done, done + share)});
      entries += trace.entries();
      ends.emplace_back(number, trace.device(), trace.end_state());
    }
    pickle.append();
  }
  pickle.text("segments");
  pickle.begin_list();
  for (const auto& [number, device, state] : ends) {
    for (const PlacedSegment& placed : lay_out(state, device)) {
      write_segment(pickle, frames, history.catalog, number, placed);
      pickle.append();
    }
  }
  pickle.text("allocator_settings");
  pickle.begin_dictionary();
  pickle.field("PYTORCH_CUDA_ALLOC_CONF", process.devices.front().allocator_settings.value_or(""));
  pickle.end_dictionary();
  pickle.end_dictionary();
  pickle.finish();
  return entries;
}

}  // namespace memgauge::formats
