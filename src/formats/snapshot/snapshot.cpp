#include "formats/snapshot/snapshot.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "memgauge/error.hpp"

namespace memgauge::formats {
namespace {

using Value = Pickle::Value;
using Action = Snapshot::Action;

constexpr std::size_t most_frames = 1024;
constexpr std::size_t longest_name = 4096;
/// Keeps sums of sizes and addresses from overflowing.
constexpr std::uint64_t largest_size = std::uint64_t{1} << 44U;

std::optional<Action> action_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, Action>, 8> actions{
      {{"alloc", Action::alloc},
       {"free_requested", Action::free_requested},
       {"free_completed", Action::free_completed},
       {"segment_alloc", Action::segment_alloc},
       {"segment_map", Action::segment_map},
       {"segment_free", Action::segment_free},
       {"segment_unmap", Action::segment_free},
       {"oom", Action::oom}}};
  const auto* const at = std::ranges::find(actions, name, [](auto& each) { return each.first; });
  return at == actions.end() ? std::nullopt : std::optional(at->second);
}

/// Finds a snapshot's segments, blocks and traces among a pickle's values.
class Parser {
 public:
  Parser(const Pickle& pickle, Catalog& catalog)
      : pickle_(&pickle), catalog_(&catalog), visits_left_(pickle.item_count()) {}

  Snapshot parse() && {
    const Value root = pickle_->root();
    // `torch.cuda.memory_snapshot()` gives the segments alone.
    const bool is_bare = get(pickle_->at(root, 0), "total_size").type() == Pickle::Type::number;
    const Value segments = is_bare ? root : get(root, "segments");
    if (segments.type() != Pickle::Type::sequence) {
      throw Error(
          "is not a memory snapshot but a pickle of other data, such as a checkpoint; "
          "nothing in it was run");
    }
    for_each(segments, [this](Value segment) { add_segment(segment); });
    std::uint64_t device = 0;
    for_each(get(root, "device_traces"), [&](Value trace) {
      for_each(trace, [&](Value entry) { add_entry(device, entry); });
      ++device;
    });
    const Value settings = get(get(root, "allocator_settings"), "PYTORCH_CUDA_ALLOC_CONF");
    if (settings.type() == Pickle::Type::text)
      snapshot_.allocator_settings = pickle_->text(settings);
    return std::move(snapshot_);
  }

 private:
  [[nodiscard]] Value get(Value from, std::string_view key) const {
    return pickle_->get(from, key);
  }

  [[nodiscard]] std::uint64_t number(Value from, std::string_view key) const {
    return Pickle::number(get(from, key)).value_or(0);
  }

  [[nodiscard]] std::uint64_t size(Value from, std::string_view key) const {
    const auto bytes = Pickle::number(get(from, key));
    if (!bytes || *bytes > largest_size) {
      throw Error("is a damaged snapshot: an entry has no sound '" + std::string(key) + "'");
    }
    return *bytes;
  }

  /// A pickle can refer to one list many times, and so be far larger than its file.
  template <class Visit>
  void for_each(Value sequence, Visit visit) {
    const std::size_t length = pickle_->length(sequence);
    if (length > visits_left_) throw Error("is a damaged snapshot: it repeats its own lists");
    visits_left_ -= length;
    for (std::size_t i = 0; i < length; ++i) visit(pickle_->at(sequence, i));
  }

  Snapshot::Device& device(std::uint64_t index) {
    if (index >= Snapshot::most_devices)
      throw Error("is a snapshot past memgauge's limit of 128 devices");
    return snapshot_.devices[index];
  }

  Snapshot::Range range_of(Value from, std::string_view pool_key) {
    const Value pool = get(from, pool_key);
    return {.stream = number(from, "stream"),
            .pool_high = Pickle::number(pickle_->at(pool, 0)).value_or(0),
            .pool_low = Pickle::number(pickle_->at(pool, 1)).value_or(0),
            .stack = stack_of(get(from, "frames"))};
  }

  void add_segment(Value from) {
    Snapshot::Device& owner = device(number(from, "device"));
    Snapshot::Range segment = range_of(from, "segment_pool_id");
    segment.address = number(from, "address");
    segment.size = size(from, "total_size");
    segment.expandable = number(from, "is_expandable") != 0;
    owner.segments[segment.address] = segment;
    // Blocks tile their segment. Before PyTorch 2.1 they have a history instead of an address.
    std::uint64_t address = segment.address;
    for_each(get(from, "blocks"), [&](Value each) {
      const Value history = pickle_->at(get(each, "history"), 0);
      const bool is_old = history.type() == Pickle::Type::dictionary;
      Snapshot::Range block = segment;
      block.address = address;
      block.size = size(each, "size");
      address += block.size;
      const std::string_view state = pickle_->text(get(each, "state"));
      if (!state.starts_with("active")) return;
      const std::uint64_t asked =
          is_old ? number(history, "real_size") : number(each, "requested_size");
      block.requested = asked > 0 ? std::min(asked, block.size) : block.size;
      block.stack = stack_of(get(is_old ? history : each, "frames"));
      block.pending = state != "active_allocated";
      owner.blocks[block.address] = block;
    });
  }

  void add_entry(std::uint64_t index, Value from) {
    const auto action = action_named(pickle_->text(get(from, "action")));
    if (!action) return;
    const bool is_free = action == Action::free_requested || action == Action::free_completed;
    // A free's frames may be those of the free itself.
    Snapshot::Range range =
        is_free ? Snapshot::Range{.stream = number(from, "stream")} : range_of(from, "pool_id");
    range.address = number(from, action == Action::oom ? "device_free" : "addr");
    (is_free || action == Action::alloc ? range.requested : range.size) = size(from, "size");
    if (range.size == 0) range.size = std::min(number(from, "block_size"), largest_size);
    range.expandable =
        action == Action::segment_map || pickle_->text(get(from, "action")) == "segment_unmap";
    device(index).trace.push_back({*action, number(from, "time_us"), range});
  }

  StackId stack_of(Value frames) {
    if (pickle_->length(frames) == 0) return StackId::none;
    const auto [known, is_new] = stacks_.try_emplace(frames.index(), StackId::none);
    if (!is_new) return known->second;
    for (std::size_t i = std::min(pickle_->length(frames), most_frames); i-- > 0;) {
      Frame frame = frame_of(pickle_->at(frames, i));
      frame.caller = known->second;
      if (frame.file != TextId::none) known->second = catalog_->intern(frame);
    }
    return known->second;
  }

  /// Without a file, unless it is Python's.
  Frame frame_of(Value from) {
    if (from.type() != Pickle::Type::dictionary) return {};
    const auto [known, is_new] = frames_.try_emplace(from.index());
    if (!is_new) return known->second;
    std::string file(pickle_->text(get(from, "filename")).substr(0, longest_name));
    std::ranges::replace(file, '\\', '/');
    const auto line = static_cast<std::uint32_t>(number(from, "line"));
    if (line == 0 || !(file.ends_with(".py") || file.starts_with('<'))) return {};
    const std::string_view name = pickle_->text(get(from, "name")).substr(0, longest_name);
    return known->second = {StackId::none, catalog_->intern(file), catalog_->intern(name), line};
  }

  const Pickle* pickle_;
  Catalog* catalog_;
  std::size_t visits_left_;
  Snapshot snapshot_;
  std::unordered_map<std::size_t, StackId> stacks_;
  std::unordered_map<std::size_t, Frame> frames_;
};

}  // namespace

Snapshot parse_snapshot(const Pickle& pickle, Catalog& catalog) {
  return Parser(pickle, catalog).parse();
}

}  // namespace memgauge::formats
