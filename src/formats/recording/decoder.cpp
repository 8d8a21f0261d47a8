#include "formats/recording/decoder.hpp"

namespace memgauge::formats {

template <class Value>
Value ChunkDecoder::read() {
  Value value{};
  get(value);
  return value;
}

template <class Value>
void ChunkDecoder::get(std::optional<Value>& value) {
  if (read<bool>()) value = read<Value>();
}

template <class Value>
void ChunkDecoder::get(std::vector<Value>& values) {
  for (std::size_t left = in_.count(); left > 0; --left) values.push_back(read<Value>());
}

template <class Key, class Value>
void ChunkDecoder::get(std::map<Key, Value>& values) {
  for (std::size_t left = in_.count(); left > 0; --left) {
    const auto key = read<Key>();
    values[key] = read<Value>();
  }
}

template <class Value>
void ChunkDecoder::get(Value& value) {
  if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    value = static_cast<Value>(in_.varint());
  } else {
    std::apply([&](auto&... field) { (get(field), ...); }, fields(value));
  }
}

void ChunkDecoder::get(std::int64_t& value) {
  value = static_cast<std::int64_t>(unzigzag(in_.varint()));
}

template <class Id, class Define>
void ChunkDecoder::get_reference(std::vector<Id>& known, Id& id, Define define) {
  const std::uint64_t number = in_.varint();
  if (number > known.size()) throw Malformed("a name is used before it is defined");
  id = number == 0 ? known.emplace_back(define()) : known[number - 1];
}

void ChunkDecoder::get(TextId& id) {
  get_reference(texts_, id, [this] { return catalog_->intern(in_.text()); });
}

void ChunkDecoder::get(DeviceId& id) {
  get_reference(devices_, id, [this] { return catalog_->intern_device(in_.text()); });
}

void ChunkDecoder::get(BlockId& id) {
  const std::uint64_t number = in_.varint();
  if (number >= block_states_.size()) throw Malformed("a block is named that is not there");
  id = static_cast<BlockId>(number);
}

void ChunkDecoder::get(SiteId& id) {
  get_reference(sites_, id, [this] { return catalog_->intern(read<Site>()); });
}

void ChunkDecoder::get(StackId& id) {
  const std::uint64_t number = in_.varint();
  if (number >= stacks_.size()) throw Malformed("a stack is used before it is defined");
  id = stacks_[number];
  for (std::size_t left = in_.count(); left > 0; --left) {
    id = catalog_->intern(Frame{id, read<TextId>(), read<TextId>(), read<std::uint32_t>()});
    stacks_.push_back(id);
  }
}

LedgerState ChunkDecoder::read_checkpoint(std::string_view payload) {
  in_ = ByteReader(payload);
  auto state = read<LedgerState>();
  time_ = state.time;
  for (std::size_t left = in_.count(); left > 0; --left) {
    const auto device = read<DeviceId>();
    grown_to(state.devices, device) = read<DeviceState>();
  }
  read_blocks(state);
  read_sites(state);
  return state;
}

void ChunkDecoder::read_blocks(LedgerState& state) {
  for (std::size_t left = in_.count(); left > 0; --left) {
    const Block& block = state.blocks.emplace_back(read<Block>());
    grown_to(block_states_, block_numbers_.take()) = block.state;
    if (block.state != BlockState::live) continue;
    SiteBytes& site = grown_to(state.sites, block.site);
    site.live += block.size;
    site.trend.requested += block.requested;
    ++site.trend.blocks;
    site.device = block.device;
    site.saved_for_peak = grown_to(state.devices, block.device).peak_number;
  }
}

void ChunkDecoder::read_sites(LedgerState& state) {
  for (std::size_t left = in_.count(); left > 0; --left) {
    const auto device = read<DeviceId>();
    SiteBytes& site = grown_to(state.sites, read<SiteId>());
    site.device = device;
    site.saved = in_.varint();
    get(site.trend);
    site.trend.run = read<std::optional<GrowthRun>>().value_or(GrowthRun{});
    site.saved_for_peak = grown_to(state.devices, device).peak_number;
  }
}

event::Allocate ChunkDecoder::read_allocate(std::uint64_t shape_number) {
  if (shape_number > shapes_.size()) throw Malformed("a shape is used before it is defined");
  if (shape_number == 0) {
    AllocationKey shape;
    get(shape.device);
    get(shape.site);
    get(shape.stage);
    get(shape.size);
    shape.requested = shape.size - in_.varint();
    shapes_.push_back({shape, last_address_});
    shape_number = shapes_.size();
  }
  auto& [shape, last_address] = shapes_[shape_number - 1];
  std::uint64_t address = 0;
  if (shape.device != DeviceId::cpu) {
    const std::uint64_t code = in_.varint();
    address = code == 1 ? in_.varint() : last_address + (unzigzag(code >> 1U) * address_unit);
    last_address_ = last_address = address;
  }
  const BlockId block = block_numbers_.take();
  grown_to(block_states_, block) = BlockState::live;
  last_block_ = index_of(block);
  return {block, shape.device, shape.site, address, shape.size, shape.requested, shape.stage};
}

void ChunkDecoder::change_block(std::uint64_t number, BlockState from, BlockState to) {
  if (number >= block_states_.size() || block_states_[number] != from) {
    throw Malformed("a block is freed that is not there");
  }
  block_states_[number] = to;
  if (to == BlockState::unused) block_numbers_.give_back(static_cast<BlockId>(number));
}

event::Free ChunkDecoder::read_free(std::uint64_t distance, bool pending) {
  last_block_ += unzigzag(distance);
  change_block(last_block_, BlockState::live, pending ? BlockState::pending : BlockState::unused);
  return {static_cast<BlockId>(last_block_), pending};
}

template <std::size_t Index>
Event ChunkDecoder::read_alternative(std::uint64_t index) {
  if constexpr (Index == std::variant_size_v<Event>) {
    throw Malformed("an event is of no known kind");
  } else {
    if (index == Index) return read<std::variant_alternative_t<Index, Event>>();
    return read_alternative<Index + 1>(index);
  }
}

Event ChunkDecoder::read_other(std::uint64_t index) {
  Event event = read_alternative(index);
  if (const auto* reusable = std::get_if<event::Reusable>(&event)) {
    change_block(index_of(reusable->block), BlockState::pending, BlockState::unused);
  }
  return event;
}

}  // namespace memgauge::formats
