#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/recording/fields.hpp"
#include "formats/recording/wire.hpp"
#include "ledger/block_numbers.hpp"

namespace memgauge::formats {

/// Decodes one chunk, and adds what it defines to `catalog`. Records and fields that it does not
/// know are skipped. Throws Malformed.
class ChunkDecoder {
 public:
  explicit ChunkDecoder(Catalog& catalog) : catalog_(&catalog) {}

  /// Call once, before anything else.
  LedgerState read_checkpoint(std::string_view payload);

  /// Calls `handle(time, event)` for each event of one frame.
  template <class Handler>
  void read_events(std::string_view payload, Handler&& handle) {
    for (ByteReader in(payload); in.remaining() > 0;) {
      const EntryHead head = read_head(in);
      time_ += head.microseconds;
      if (head.tag == Tag::allocate) {
        handle(time_, read_allocate(head.number, in));
      } else if (head.tag != Tag::record) {
        handle(time_, read_free(head.number, head.tag == Tag::free_pending));
      } else if (const std::optional<Event> event = read_record(head.number, in.text())) {
        handle(time_, *event);
      }
    }
  }

 private:
  struct KeyUse {
    AllocationKey key;
    std::uint64_t last_address = 0;
  };

  event::Allocate read_allocate(std::uint64_t key_number, ByteReader& in);
  event::Free read_free(std::uint64_t distance, bool pending);
  /// Nothing for a definition, or a kind that is not known.
  std::optional<Event> read_record(std::uint64_t kind, std::string_view bytes);
  template <std::size_t Index = 0>
  std::optional<Event> read_event(std::uint64_t kind, std::string_view bytes);
  void read_definition(std::uint64_t kind, std::string_view bytes);
  void add_block(const Block& block, LedgerState& state);
  void change_block(std::uint64_t number, BlockState from, BlockState to);

  template <class Record>
  Record decode(std::string_view bytes, Record record = {});
  template <class Value>
  void get(const StoredField& field, Value& value);
  // What the chunk's numbers stand for.
  std::vector<TextId>& defined(TextId /*kind*/) { return texts_; }
  std::vector<StackId>& defined(StackId /*kind*/) { return stacks_; }
  std::vector<SiteId>& defined(SiteId /*kind*/) { return sites_; }
  std::vector<DeviceId>& defined(DeviceId /*kind*/) { return devices_; }

  Catalog* catalog_;
  Time time_ = 0;
  std::vector<TextId> texts_{TextId::none};
  std::vector<StackId> stacks_{StackId::none};
  std::vector<SiteId> sites_{SiteId::none};
  std::vector<DeviceId> devices_{DeviceId::process};
  std::vector<KeyUse> keys_;
  BlockNumbers block_numbers_;
  std::vector<BlockState> block_states_;
  std::uint64_t last_block_ = 0;
  std::uint64_t last_address_ = 0;
};

}  // namespace memgauge::formats
