#include "formats/recording/decoder.hpp"

#include <utility>

namespace memgauge::formats {
namespace {

void add_site(const SiteRecord& record, LedgerState& state) {
  SiteBytes& site = grown_to(state.sites, record.site);
  const SiteTrend of_blocks = std::exchange(site.trend, record.trend);
  site.trend.requested = of_blocks.requested;
  site.trend.blocks = of_blocks.blocks;
  site.trend.run = record.run.value_or(GrowthRun{});
  site.device = record.device;
  site.saved = record.at_peak;
  site.saved_for_peak = grown_to(state.devices, record.device).peak_number;
}

}  // namespace

template <class Value>
void ChunkDecoder::get(const StoredField& field, Value& value) {
  constexpr bool is_number = std::is_integral_v<Value> || std::is_enum_v<Value>;
  if constexpr (requires { value.has_value(); }) {
    get(field, value.emplace());
  } else if constexpr (requires { value.emplace_back(); }) {
    get(field, value.emplace_back());
  } else if constexpr (requires { typename Value::mapped_type; }) {
    std::pair<typename Value::key_type, typename Value::mapped_type> entry;
    get(field, entry);
    value[entry.first] = std::move(entry.second);
  } else if (field.has_bytes == is_number) {
    throw Malformed("a field is of the wrong type");
  } else if constexpr (requires { defined(value); }) {
    if (field.value >= defined(value).size())
      throw Malformed("a name is used before it is defined");
    value = defined(value)[field.value];
  } else if constexpr (is_number) {
    value = static_cast<Value>(std::is_signed_v<Value> ? unzigzag(field.value) : field.value);
  } else if constexpr (std::is_same_v<Value, std::string_view>) {
    value = field.bytes;
  } else {
    value = decode<Value>(field.bytes);
  }
}

template <class Record>
Record ChunkDecoder::decode(std::string_view bytes, Record record) {
  for (ByteReader in(bytes); in.remaining() > 0;) {
    const StoredField field = read_field(in);
    fields(record, [&](unsigned number, auto& value) {
      if (number == field.number) get(field, value);
    });
  }
  return record;
}

void ChunkDecoder::read_definition(std::uint64_t kind, std::string_view bytes) {
  if (kind == record_kind<TextRecord>) {
    texts_.push_back(catalog_->intern(decode<TextRecord>(bytes).text));
  } else if (kind == record_kind<DeviceNameRecord>) {
    devices_.push_back(catalog_->intern_device(decode<DeviceNameRecord>(bytes).name));
  } else if (kind == record_kind<Frame>) {
    stacks_.push_back(catalog_->intern(decode<Frame>(bytes)));
  } else if (kind == record_kind<Site>) {
    sites_.push_back(catalog_->intern(decode<Site>(bytes)));
  } else if (kind == record_kind<AllocationKey>) {
    keys_.push_back({decode<AllocationKey>(bytes), last_address_});
  }
}

LedgerState ChunkDecoder::read_checkpoint(std::string_view payload) {
  LedgerState state;
  for (ByteReader in(payload); in.remaining() > 0;) {
    const EntryHead head = read_head(in);
    if (head.tag != Tag::record) throw Malformed("a checkpoint holds an event");
    const std::string_view bytes = in.text();
    if (head.number == record_kind<LedgerState>) {
      state = decode(bytes, std::move(state));
    } else if (head.number == record_kind<DeviceRecord>) {
      auto record = decode<DeviceRecord>(bytes);
      grown_to(state.devices, record.device) = std::move(record.state);
    } else if (head.number == record_kind<Block>) {
      add_block(decode<Block>(bytes), state);
    } else if (head.number == record_kind<SiteRecord>) {
      add_site(decode<SiteRecord>(bytes), state);
    } else {
      read_definition(head.number, bytes);
    }
  }
  time_ = state.time;
  return state;
}

void ChunkDecoder::add_block(const Block& block, LedgerState& state) {
  state.blocks.push_back(block);
  grown_to(block_states_, block_numbers_.take()) = block.state;
  if (block.state != BlockState::live) return;
  SiteBytes& site = grown_to(state.sites, block.site);
  site.live += block.size;
  site.trend.requested += block.requested;
  ++site.trend.blocks;
  site.device = block.device;
  site.saved_for_peak = grown_to(state.devices, block.device).peak_number;
}

event::Allocate ChunkDecoder::read_allocate(std::uint64_t key_number, ByteReader& in) {
  if (key_number - 1 >= keys_.size()) throw Malformed("a key is used before it is defined");
  auto& [key, last_address] = keys_[key_number - 1];
  std::uint64_t address = 0;
  if (key.has_address) {
    const std::uint64_t code = in.varint();
    address =
        code == full_address ? in.varint() : last_address + (unzigzag(code / 2) * address_unit);
    last_address_ = last_address = address;
  }
  const BlockId block = block_numbers_.take();
  grown_to(block_states_, block) = BlockState::live;
  last_block_ = index_of(block);
  return {block, key.device, key.site, address, key.size, key.size - key.padding, key.stage};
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
std::optional<Event> ChunkDecoder::read_event(std::uint64_t kind, std::string_view bytes) {
  if constexpr (Index == std::variant_size_v<Event>) {
    return std::nullopt;
  } else {
    using Kind = std::variant_alternative_t<Index, Event>;
    if constexpr (record_kind<Kind> != 0) {
      if (kind == record_kind<Kind>) {
        auto event = decode<Kind>(bytes);
        if constexpr (requires { event.block; }) {
          if (index_of(event.block) >= block_states_.size()) {
            throw Malformed("a block is named that is not there");
          }
        }
        return event;
      }
    }
    return read_event<Index + 1>(kind, bytes);
  }
}

std::optional<Event> ChunkDecoder::read_record(std::uint64_t kind, std::string_view bytes) {
  std::optional<Event> event = read_event(kind, bytes);
  if (!event) {
    read_definition(kind, bytes);
  } else if (const auto* reusable = std::get_if<event::Reusable>(&*event)) {
    change_block(index_of(reusable->block), BlockState::pending, BlockState::unused);
  }
  return event;
}

}  // namespace memgauge::formats
