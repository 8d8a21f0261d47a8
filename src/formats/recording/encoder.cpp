#include "formats/recording/encoder.hpp"

#include <algorithm>
#include <ranges>

#include "model/bytes.hpp"
#include "model/overloaded.hpp"

namespace memgauge::formats {

ChunkEncoder::ChunkEncoder(const Catalog& catalog, const LedgerState& state, std::string& out)
    : catalog_(&catalog), out_(&out), time_(state.time) {
  put_checkpoint(state);
}

template <class Value>
void ChunkEncoder::put(const std::optional<Value>& value) {
  put(value.has_value());
  if (value) put(*value);
}

template <class Value>
void ChunkEncoder::put(const Value& value) {
  if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    put_varint(*out_, static_cast<std::uint64_t>(value));
  } else if constexpr (std::ranges::range<Value>) {
    put_varint(*out_, value.size());
    for (const auto& item : value) put(item);
  } else {
    std::apply([&](const auto&... field) { (put(field), ...); }, fields(value));
  }
}

void ChunkEncoder::put(std::int64_t value) { put(zigzag(static_cast<std::uint64_t>(value))); }

template <class Id>
bool ChunkEncoder::put_reference(Numbering& numbering, Id id) {
  std::uint32_t& number = grown_to(numbering.by_id, id);
  put(number);
  if (number != 0) return false;
  number = ++numbering.count;
  return true;
}

void ChunkEncoder::put(TextId id) {
  if (!put_reference(texts_, id)) return;
  put((*catalog_)[id].size());
  *out_ += (*catalog_)[id];
}

void ChunkEncoder::put(DeviceId id) {
  if (!put_reference(devices_, id)) return;
  put((*catalog_)[id].size());
  *out_ += (*catalog_)[id];
}

void ChunkEncoder::put(SiteId id) {
  if (put_reference(sites_, id)) put((*catalog_)[id]);
}

/// The innermost caller that the chunk already has, then the new frames from the outside in.
void ChunkEncoder::put(StackId id) {
  std::vector<StackId> unwritten;
  for (; id != StackId::none && grown_to(stacks_.by_id, id) == 0; id = (*catalog_)[id].caller) {
    unwritten.push_back(id);
  }
  put(grown_to(stacks_.by_id, id));
  put(unwritten.size());
  std::ranges::reverse(unwritten);
  for (const StackId stack : unwritten) {
    const Frame& frame = (*catalog_)[stack];
    put(frame.file);
    put(frame.function);
    put(frame.line);
    stacks_.by_id[index_of(stack)] = ++stacks_.count;
  }
}

void ChunkEncoder::put(BlockId id) { put(index_of(grown_to(chunk_block_, id))); }

void ChunkEncoder::put_checkpoint(const LedgerState& state) {
  put(state);
  put(state.devices.size());
  for (std::size_t i = 0; i < state.devices.size(); ++i) {
    put(static_cast<DeviceId>(i));
    put(state.devices[i]);
  }

  const auto in_use = [](const Block& block) { return block.state != BlockState::unused; };
  put(static_cast<std::size_t>(std::ranges::count_if(state.blocks, in_use)));
  chunk_block_.resize(state.blocks.size());
  for (std::size_t i = 0; i < state.blocks.size(); ++i) {
    if (!in_use(state.blocks[i])) continue;
    chunk_block_[i] = block_numbers_.take();
    put(state.blocks[i]);
  }

  const auto was_used = [](const SiteBytes& site) { return site.device != DeviceId::process; };
  put(static_cast<std::size_t>(std::ranges::count_if(state.sites, was_used)));
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteBytes& site = state.sites[i];
    if (!was_used(site)) continue;
    put(site.device);
    put(static_cast<SiteId>(i));
    put(bytes_at_peak(state, site));
    put(site.trend);
    put(site.trend.run == GrowthRun{} ? std::nullopt : std::optional(site.trend.run));
  }
}

void ChunkEncoder::put_head(Tag tag, std::uint64_t first_field, Time time) {
  put(first_field << tag_bits | static_cast<std::uint64_t>(tag));
  put(time - time_);
  time_ = time;
}

/// An even number is a distance from `expected`; 1 announces an address in full.
void ChunkEncoder::put_address(std::uint64_t address, std::uint64_t expected) {
  const auto distance = static_cast<std::int64_t>(address - expected);
  constexpr auto unit = static_cast<std::int64_t>(address_unit);
  if (distance % unit == 0) {
    put(zigzag(static_cast<std::uint64_t>(distance / unit)) << 1U);
  } else {
    put(1U);
    put(address);
  }
}

void ChunkEncoder::add(Time time, const event::Allocate& event) {
  const AllocationKey shape{event.site, event.stage, event.device, event.size, event.requested};
  std::uint32_t place = next_shape_;
  if (place >= shapes_.size() || shapes_[place].shape != shape) {
    place =
        shape_places_.try_emplace(shape, static_cast<std::uint32_t>(shapes_.size())).first->second;
  }
  next_shape_ = place + 1;
  const bool added = place == shapes_.size();
  ShapeUse& use = added ? shapes_.emplace_back(ShapeUse{shape, last_address_}) : shapes_[place];
  put_head(Tag::allocate, added ? 0 : place + 1, time);
  if (added) {
    put(event.device);
    put(event.site);
    put(event.stage);
    put(event.size);
    put(event.size - event.requested);
  }
  if (event.device != DeviceId::cpu) {
    put_address(event.address, use.last_address);
    last_address_ = use.last_address = event.address;
  }
  const BlockId number = block_numbers_.take();
  grown_to(chunk_block_, event.block) = number;
  last_block_ = index_of(number);
}

void ChunkEncoder::add(Time time, const event::Free& event) {
  const BlockId number = grown_to(chunk_block_, event.block);
  put_head(event.pending ? Tag::free_pending : Tag::free, zigzag(index_of(number) - last_block_),
           time);
  last_block_ = index_of(number);
  if (!event.pending) block_numbers_.give_back(number);
}

void ChunkEncoder::add(Time time, const Event& event) {
  std::visit(Overloaded{[&](const event::Allocate& allocate) { add(time, allocate); },
                        [&](const event::Free& free) { add(time, free); },
                        [&](const auto& other) {
                          put_head(Tag::other, event.index(), time);
                          put(other);
                        }},
             event);
  if (const auto* reusable = std::get_if<event::Reusable>(&event)) {
    block_numbers_.give_back(chunk_block_[index_of(reusable->block)]);
  }
}

}  // namespace memgauge::formats
