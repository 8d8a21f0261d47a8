#include "formats/snapshot/snapshot_reader.hpp"

#include <algorithm>
#include <fstream>
#include <unordered_map>

#include "formats/snapshot/snapshot_layout.hpp"
#include "ledger/block_numbers.hpp"
#include "memgauge/error.hpp"
#include "model/loop_finder.hpp"
#include "model/metadata.hpp"
#include "model/ranges.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

using Action = Snapshot::Action;

/// What a stack shows of the work that an allocation was for.
struct Purpose {
  StackTraits traits;
  Phase phase = Phase::none;
  bool makes_parameter = false;
  /// A snapshot cannot tell one module from another, so a loop over layers would seem to repeat.
  bool is_layer = false;
};

Purpose purpose_of(const Catalog& catalog, StackId stack) {
  const CodeMap code;
  std::vector<FrameName> frames;
  for (StackId at = stack; at != StackId::none; at = catalog[at].caller) {
    frames.push_back({catalog[catalog[at].file], catalog[catalog[at].function], index_of(at)});
  }
  Purpose purpose{traits_of(code, frames)};
  bool in_backward = false;
  bool is_outside_modules = !purpose.traits.in_module();
  for (const auto& [file, function, id] : frames) {
    in_backward |= function == "apply" && id == frames.back().id &&
                   code.find(file).is_torchs("torch/autograd/function.py");
    in_backward |= function == "_engine_run_backward";
    if (id == purpose.traits.module_call) is_outside_modules = true;
    purpose.is_layer |= is_outside_modules && function == "forward";
    purpose.makes_parameter |= (function == "_apply" || function == "__init__") &&
                               code.find(file).is_torchs("torch/nn/modules/");
  }
  if (purpose.traits.optimizer_depth > 0) purpose.phase = Phase::optimizer;
  if (purpose.traits.in_module()) purpose.phase = Phase::forward;
  if (in_backward) purpose.phase = Phase::backward;
  purpose.makes_parameter &= purpose.phase == Phase::none;
  return purpose;
}

/// Turns a snapshot's blocks and trace into the events that a recording would have had.
class SnapshotReplayer {
 public:
  /// `start` is the Unix time of the first entry, or zero.
  SnapshotReplayer(History& history, const Watchers& watch, Time start)
      : history_(&history), watch_(&watch), start_(start) {
    if (start != 0) set_metadata(DeviceId::process, metadata::clock_start, std::to_string(start));
  }

  void set_metadata(DeviceId device, std::string_view key, std::string_view value) {
    emit(event::Metadata{device, history_->catalog.intern(key), history_->catalog.intern(value)});
  }

  /// Steps belong to the process, so only one device may count them.
  void play(std::uint64_t index, Snapshot::Device& device, bool counts_steps) {
    device_ = &device;
    id_ = history_->catalog.intern_device("cuda:" + std::to_string(index));
    counts_steps_ = counts_steps;
    time_ = 0;
    numbers_by_address_.clear();
    born_in_phase_.clear();
    phase_ = Phase::none;
    describe_device();
    scan_trace();
    rewind(device);
    for (const auto& [address, segment] : device.segments) {
      emit(event::SegmentAdd{id_, site_of(segment, true), address, segment.size,
                             segment.expandable});
    }
    // Blocks that were already freed come first, so that they cannot raise the peak.
    for (const bool pending : {true, false}) {
      for (const auto& [address, block] : device.blocks) {
        if (block.pending != pending) continue;
        const BlockId number = add_block(block, site_of(block, true));
        if (pending) emit(event::Free{number, true});
      }
    }
    for (const Snapshot::Entry& entry : device.trace) play(entry);
    if (ends_in_failure_) set_metadata(DeviceId::process, metadata::exception_is_oom, "1");
    enter(Phase::none, /*completes=*/!ends_in_failure_);
    if (const Level peak = history_->ledger.device(id_).peak; peak.allocated > peak.reserved) {
      set_metadata(id_, std::string(metadata::notice_prefix) + "reserved",
                   "the snapshot's blocks do not fit in its segments, so reserved is too low");
    }
  }

 private:
  template <class Kind>
  void emit(const Kind& event) {
    history_->ledger.apply(time_, event);
    if (watch_->event) watch_->event(*history_, event);
  }

  void describe_device() {
    const std::string estimate(metadata::estimate_prefix);
    const std::string unknown(metadata::unknown_prefix);
    set_metadata(id_, metadata::source, "snapshot");
    set_metadata(id_, estimate + "allocated",
                 "a trace has only requested sizes; block sizes follow PyTorch's default rounding");
    set_metadata(id_, estimate + "categories", "categories and steps are inferred from stacks");
    if (device_->trace.empty()) {
      set_metadata(id_, unknown + "history", "the snapshot has no trace");
      set_metadata(id_, std::string(metadata::notice_prefix) + "history",
                   "the snapshot has no trace of " + history_->catalog[id_] +
                       ": its peak is what was live at the dump");
    }
    set_metadata(id_, unknown + "capacity", "a snapshot does not record it");
    set_metadata(id_, unknown + "breakdown", "a snapshot does not record the driver's figures");
    set_metadata(id_, unknown + "retries", "a snapshot does not record them");
  }

  void scan_trace() {
    has_stacks_ = has_optimizer_ = has_completions_ = ends_in_failure_ = false;
    for (const auto& [action, time, range] : device_->trace) {
      has_completions_ |= action == Action::free_completed;
      if (action != Action::alloc) continue;
      has_stacks_ |= range.stack != StackId::none;
      has_optimizer_ |= purpose(range.stack).phase == Phase::optimizer;
    }
  }

  const Purpose& purpose(StackId stack) {
    const auto [known, is_new] = purposes_.try_emplace(stack);
    if (is_new) known->second = purpose_of(history_->catalog, stack);
    return known->second;
  }

  /// Autograd's threads have no Python frames.
  Phase phase_of(StackId stack) {
    return stack == StackId::none && has_stacks_ ? Phase::backward : purpose(stack).phase;
  }

  SiteId site_of(const Snapshot::Range& range, bool adopted) {
    Site site{.device = id_,
              .stack = range.stack,
              .phase = adopted ? purpose(range.stack).phase : phase_of(range.stack),
              .adopted = adopted,
              .stream = range.stream,
              .pool_high = range.pool_high,
              .pool_low = range.pool_low};
    if (purpose(range.stack).makes_parameter) site.use = Use::parameter;
    if (adopted && site.phase == Phase::optimizer) site.use = Use::optimizer_state;
    return history_->catalog.intern(site);
  }

  BlockId add_block(const Snapshot::Range& block, SiteId site) {
    const BlockId number = numbers_by_address_[block.address] = numbers_.take();
    emit(event::Allocate{number, id_, site, block.address, block.size, block.requested});
    return number;
  }

  [[nodiscard]] const Block& block(BlockId number) const {
    return history_->ledger.state().blocks[index_of(number)];
  }

  /// What outlives a backward pass is a gradient, and what outlives a step is its state.
  void enter(Phase phase, bool completes = true) {
    if (phase == phase_) return;
    const Phase ended = std::exchange(phase_, phase);
    for (const auto& [number, site_id] : std::exchange(born_in_phase_, {})) {
      if (block(number).state != BlockState::live || block(number).site != site_id) continue;
      Site site = history_->catalog[site_id];
      site.use = ended == Phase::backward ? Use::gradient : Use::optimizer_state;
      if (completes) emit(event::Reassign{number, history_->catalog.intern(site)});
    }
    const Phase last_of_step = has_optimizer_ ? Phase::optimizer : Phase::backward;
    if (counts_steps_ && completes && ended == last_of_step) emit(event::Step{});
  }

  void before_request(const Snapshot::Range& range, std::uint64_t size) {
    const Phase phase = phase_of(range.stack);
    // Checkpointing runs modules inside the backward pass, on a stack that starts in PyTorch.
    if (phase_ == Phase::backward && phase == Phase::forward && starts_in_torch(range.stack))
      return;
    enter(phase);
    if (!counts_steps_ || phase == Phase::backward || phase == Phase::optimizer) return;
    if (purpose(range.stack).is_layer) return;
    if (loops_.begins_iteration({.place = index_of(range.stack),
                                 .traits = purpose(range.stack).traits,
                                 .size = size,
                                 .frees = frees_,
                                 .steps = history_->ledger.state().steps})) {
      emit(event::Iteration{});
    }
  }

  [[nodiscard]] bool starts_in_torch(StackId stack) const {
    const Catalog& catalog = history_->catalog;
    while (catalog[stack].caller != StackId::none) stack = catalog[stack].caller;
    return CodeMap().find(catalog[catalog[stack].file]).is_torch;
  }

  void allocate(Snapshot::Range range) {
    release(range.address, /*completes=*/true);  // If it is there, its free was not recorded.
    before_request(range, range.requested);
    if (range.size == 0) range.size = block_size_at(*device_, range.address, range.requested);
    device_->blocks[range.address] = range;
    const SiteId site = site_of(range, false);
    const BlockId number = add_block(range, site);
    if (phase_ == Phase::backward || phase_ == Phase::optimizer)
      born_in_phase_.emplace_back(number, site);
    ends_in_failure_ = false;
  }

  void release(std::uint64_t address, bool completes) {
    const auto at = numbers_by_address_.find(address);
    if (at == numbers_by_address_.end()) return;
    ++frees_;
    if (block(at->second).state == BlockState::live) {
      emit(event::Free{at->second, !completes});
    } else if (completes) {
      emit(event::Reusable{at->second});
    }
    if (!completes) return;
    numbers_.give_back(at->second);
    numbers_by_address_.erase(at);
    device_->blocks.erase(address);
  }

  void play(const Snapshot::Entry& entry) {
    const auto& [action, time, range] = entry;
    time_ = std::max(time_, saturating_sub(time, start_));
    if (action == Action::alloc) {
      allocate(range);
    } else if (action == Action::free_requested || action == Action::free_completed) {
      release(range.address, action == Action::free_completed || !has_completions_);
    } else if (action == Action::segment_free) {
      cut_range(device_->segments, range.address, range.address + range.size);
      emit(event::SegmentRemove{id_, range.address, range.size});
    } else if (action == Action::oom) {
      before_request(range, range.size);
      emit(event::OutOfMemory{id_, site_of(range, false), range.size, range.address});
      ends_in_failure_ = true;
    } else {
      device_->segments[range.address] = range;
      emit(event::SegmentAdd{id_, site_of(range, false), range.address, range.size,
                             range.expandable});
    }
  }

  History* history_;
  const Watchers* watch_;
  BlockNumbers numbers_;
  std::unordered_map<StackId, Purpose> purposes_;
  LoopFinder loops_;
  std::uint64_t frees_ = 0;
  Time start_;
  Time time_ = 0;

  // Of the device that is being played.
  Snapshot::Device* device_ = nullptr;
  DeviceId id_{};
  std::unordered_map<std::uint64_t, BlockId> numbers_by_address_;
  std::vector<std::pair<BlockId, SiteId>> born_in_phase_;
  Phase phase_ = Phase::none;
  bool counts_steps_ = false;
  bool has_stacks_ = false;
  bool has_optimizer_ = false;
  bool has_completions_ = false;
  bool ends_in_failure_ = false;
};

}  // namespace

bool may_be_snapshot(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  std::ifstream in(file, std::ios::binary);
  const int first = in.get();
  const int second = in.get();
  return (first == 0x80 && second >= 2 && second <= 5) || (first == 0x1f && second == 0x8b);
}

History read_snapshot(const ByteSource& source, const std::string& name, const Watchers& watch) {
  History history;
  history.name = name;
  Snapshot snapshot;
  try {
    snapshot = parse_snapshot(Pickle(source), history.catalog);
  } catch (const Error& error) {
    throw Error(in_quotes(name) + " " + error.what());
  }
  Time start = 0;
  for (const auto& [index, device] : snapshot.devices) {
    const Time first = device.trace.empty() ? 0 : device.trace.front().time;
    if (start == 0 || (first != 0 && first < start)) start = first;
  }
  SnapshotReplayer replayer(history, watch, start);
  replayer.set_metadata(DeviceId::process, metadata::source, "snapshot");
  replayer.set_metadata(DeviceId::process, metadata::program, name.substr(name.rfind('/') + 1));
  replayer.set_metadata(DeviceId::process, std::string(metadata::unknown_prefix) + "peak_rss",
                        "a snapshot does not record host memory");
  if (snapshot.allocator_settings) {
    replayer.set_metadata(DeviceId::process, metadata::allocator_settings,
                          *snapshot.allocator_settings);
  }
  const auto busiest = std::ranges::max_element(
      snapshot.devices, {}, [](const auto& device) { return device.second.trace.size(); });
  for (auto& [index, device] : snapshot.devices) {
    if (index != busiest->first) replayer.play(index, device, /*counts_steps=*/false);
  }
  if (busiest != snapshot.devices.end()) {
    replayer.play(busiest->first, busiest->second, /*counts_steps=*/true);
  }
  return history;
}

}  // namespace memgauge::formats
