#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/recording/fields.hpp"
#include "ledger/block_numbers.hpp"
#include "model/bytes.hpp"

namespace memgauge::formats {

/// Decodes one chunk, interning what it spells out into `catalog`. Throws Malformed.
class ChunkDecoder {
 public:
  explicit ChunkDecoder(Catalog& catalog) : catalog_(&catalog) {}

  /// Call once, before anything else.
  LedgerState read_checkpoint(std::string_view payload);

  /// Calls `handle(time, event)` for each event of one frame.
  template <class Handler>
  void read_events(std::string_view payload, Handler&& handle) {
    in_ = ByteReader(payload);
    while (in_.remaining() > 0) {
      const std::uint64_t head = in_.varint();
      const auto tag = static_cast<Tag>(head & ((1U << tag_bits) - 1));
      const std::uint64_t first_field = head >> tag_bits;
      time_ += in_.varint();
      if (tag == Tag::allocate) {
        handle(time_, read_allocate(first_field));
      } else if (tag == Tag::other) {
        handle(time_, read_other(first_field));
      } else {
        handle(time_, read_free(first_field, tag == Tag::free_pending));
      }
    }
  }

 private:
  struct ShapeUse {
    AllocationKey shape;
    std::uint64_t last_address = 0;
  };

  event::Allocate read_allocate(std::uint64_t shape_number);
  event::Free read_free(std::uint64_t distance, bool pending);
  template <std::size_t Index = 2>
  Event read_alternative(std::uint64_t index);
  Event read_other(std::uint64_t index);
  void read_blocks(LedgerState& state);
  void read_sites(LedgerState& state);
  void change_block(std::uint64_t number, BlockState from, BlockState to);
  template <class Id, class Define>
  void get_reference(std::vector<Id>& known, Id& id, Define define);

  void get(TextId& id);
  void get(StackId& id);
  void get(SiteId& id);
  void get(DeviceId& id);
  void get(BlockId& id);
  void get(std::int64_t& value);
  template <class Value>
  void get(std::optional<Value>& value);
  template <class Value>
  void get(std::vector<Value>& values);
  template <class Key, class Value>
  void get(std::map<Key, Value>& values);
  template <class Value>
  void get(Value& value);
  template <class Value>
  Value read();

  Catalog* catalog_;
  ByteReader in_;
  Time time_ = 0;
  std::vector<TextId> texts_;
  std::vector<StackId> stacks_{StackId::none};
  std::vector<SiteId> sites_;
  std::vector<DeviceId> devices_;
  std::vector<ShapeUse> shapes_;
  BlockNumbers block_numbers_;
  std::vector<BlockState> block_states_;
  std::uint64_t last_block_ = 0;
  std::uint64_t last_address_ = 0;
};

}  // namespace memgauge::formats
