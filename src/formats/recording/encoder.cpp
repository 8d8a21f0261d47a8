#include "formats/recording/encoder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "formats/recording/wire.hpp"
#include "model/overloaded.hpp"

namespace memgauge::formats {

template <class Value>
void ChunkEncoder::put_value(ByteWriter& out, std::uint64_t number, const Value& value,
                             bool keeps_zero) {
  if constexpr (requires { number_of(value); }) {
    put_value(out, number, number_of(value), keeps_zero);
  } else if constexpr (std::is_same_v<Value, std::int64_t>) {
    put_value(out, number, zigzag(static_cast<std::uint64_t>(value)), keeps_zero);
  } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    if (keeps_zero || value != Value{}) put_field(out, number, static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_same_v<Value, std::string_view>) {
    put_field(out, number, value);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) put_value(out, number, *value, /*keeps_zero=*/true);
  } else if constexpr (std::ranges::range<Value>) {
    for (const auto& item : value) put_value(out, number, item, /*keeps_zero=*/true);
  } else if (const std::string_view inner = encode_fields(value); keeps_zero || !inner.empty()) {
    put_field(out, number, inner);
  }
}

template <class Record>
std::string_view ChunkEncoder::encode_fields(const Record& record) {
  if (depth_ == drafts_.size()) drafts_.emplace_back();
  ByteWriter& draft = drafts_[depth_++];
  draft.clear();
  fields(record, [&](unsigned number, const auto& value) {
    put_value(draft, number, value, /*keeps_zero=*/false);
  });
  --depth_;
  return draft.bytes();
}

template <class Record>
void ChunkEncoder::put_record(const Record& record, Time microseconds) {
  static_assert(record_kind<Record> != 0, "give it a RECORD line in fields.hpp");
  const std::string_view bytes = encode_fields(record);  // First, since it may write definitions.
  put_head(*out_, {Tag::record, record_kind<Record>, microseconds});
  out_->text(bytes);
}

template <class Id, class Record>
std::uint64_t ChunkEncoder::define(Numbering& numbering, Id id, const Record& definition) {
  if (id != Id{} && grown_to(numbering.by_id, id) == 0) {
    put_record(definition);
    numbering.by_id[index_of(id)] = ++numbering.count;
  }
  return grown_to(numbering.by_id, id);
}

std::uint64_t ChunkEncoder::number_of(TextId id) {
  return define(texts_, id, TextRecord{(*catalog_)[id]});
}

std::uint64_t ChunkEncoder::number_of(DeviceId id) {
  return define(devices_, id, DeviceNameRecord{(*catalog_)[id]});
}

std::uint64_t ChunkEncoder::number_of(SiteId id) { return define(sites_, id, (*catalog_)[id]); }

/// From the outermost new frame inwards, so that a deep stack needs no deep recursion.
std::uint64_t ChunkEncoder::number_of(StackId id) {
  std::vector<StackId> undefined;
  for (StackId at = id; at != StackId::none && grown_to(stacks_.by_id, at) == 0;
       at = (*catalog_)[at].caller) {
    undefined.push_back(at);
  }
  std::ranges::reverse(undefined);
  for (const StackId stack : undefined) define(stacks_, stack, (*catalog_)[stack]);
  return grown_to(stacks_.by_id, id);
}

std::uint64_t ChunkEncoder::number_of(BlockId id) { return index_of(grown_to(chunk_block_, id)); }

void ChunkEncoder::start_chunk(const LedgerState& state) {
  for (Numbering* numbering : {&texts_, &stacks_, &sites_, &devices_}) {
    numbering->by_id.clear();
    numbering->count = 0;
  }
  keys_.clear();
  key_places_.clear();
  block_numbers_ = {};
  time_ = state.time;
  depth_ = last_block_ = last_address_ = next_key_ = 0;
  put_checkpoint(state);
}

void ChunkEncoder::put_checkpoint(const LedgerState& state) {
  put_record(state);
  for (std::size_t i = 0; i < state.devices.size(); ++i) {
    put_record(DeviceRecord{static_cast<DeviceId>(i), state.devices[i]});
  }
  chunk_block_.resize(state.blocks.size());
  for (std::size_t i = 0; i < state.blocks.size(); ++i) {
    if (state.blocks[i].state == BlockState::unused) continue;
    chunk_block_[i] = block_numbers_.take();
    put_record(state.blocks[i]);
  }
  for (std::size_t i = 0; i < state.sites.size(); ++i) {
    const SiteBytes& site = state.sites[i];
    if (site.device == DeviceId::process) continue;
    const GrowthRun& run = site.trend.run;
    put_record(SiteRecord{site.device, static_cast<SiteId>(i), bytes_at_peak(state, site),
                          site.trend, run == GrowthRun{} ? std::nullopt : std::optional(run)});
  }
}

void ChunkEncoder::put_address(std::uint64_t address, std::uint64_t expected) {
  const auto distance = static_cast<std::int64_t>(address - expected);
  constexpr auto unit = static_cast<std::int64_t>(address_unit);
  if (distance % unit == 0) {
    out_->varint(2 * zigzag(static_cast<std::uint64_t>(distance / unit)));
  } else {
    out_->varint(full_address);
    out_->varint(address);
  }
}

void ChunkEncoder::add(Time time, const event::Allocate& event) {
  const AllocationKey key{event.site,   event.stage,
                          event.device, event.device != DeviceId::cpu,
                          event.size,   event.size - event.requested};
  std::uint32_t place = next_key_;
  if (place >= keys_.size() || keys_[place].key != key) {
    place = key_places_.try_emplace(key, static_cast<std::uint32_t>(keys_.size())).first->second;
  }
  next_key_ = place + 1;
  if (place == keys_.size()) {
    keys_.push_back({key, last_address_});
    put_record(key);
  }
  put_head(*out_, {Tag::allocate, place + 1, time - std::exchange(time_, time)});
  if (key.has_address) {
    put_address(event.address, std::exchange(keys_[place].last_address, event.address));
    last_address_ = event.address;
  }
  const BlockId number = block_numbers_.take();
  grown_to(chunk_block_, event.block) = number;
  last_block_ = index_of(number);
}

void ChunkEncoder::add(Time time, const event::Free& event) {
  const BlockId number = grown_to(chunk_block_, event.block);
  put_head(*out_, {event.pending ? Tag::free_pending : Tag::free,
                   zigzag(index_of(number) - last_block_), time - std::exchange(time_, time)});
  last_block_ = index_of(number);
  if (!event.pending) block_numbers_.give_back(number);
}

void ChunkEncoder::add(Time time, const Event& event) {
  std::visit(
      Overloaded{[&](const event::Allocate& allocate) { add(time, allocate); },
                 [&](const event::Free& free) { add(time, free); },
                 [&](const auto& other) { put_record(other, time - std::exchange(time_, time)); }},
      event);
  if (const auto* reusable = std::get_if<event::Reusable>(&event)) {
    block_numbers_.give_back(chunk_block_[index_of(reusable->block)]);
  }
}

}  // namespace memgauge::formats
