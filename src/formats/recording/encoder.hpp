#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include <deque>
#include "formats/recording/fields.hpp"
#include "ledger/block_numbers.hpp"
#include "model/bytes.hpp"

namespace memgauge::formats {

/// Encodes chunks. A text, stack or site is defined just before a chunk first uses it, so
/// that the chunk can be read without any other.
class ChunkEncoder {
 public:
  /// Both must outlive this.
  ChunkEncoder(const Catalog& catalog, ByteWriter& out) : catalog_(&catalog), out_(&out) {}

  /// Writes a chunk's checkpoint. The tables keep their memory: several threads take turns here,
  /// and each would otherwise leave freed tables in its own heap.
  void start_chunk(const LedgerState& state);

  void add(Time time, const event::Allocate& event);
  void add(Time time, const event::Free& event);
  void add(Time time, const Event& event);

  [[nodiscard]] std::size_t key_count() const { return keys_.size(); }

 private:
  struct KeyHash {
    std::size_t operator()(const AllocationKey& key) const {
      return hash_of(key.site, key.stage, key.size);
    }
  };
  struct KeyUse {
    AllocationKey key;
    std::uint64_t last_address = 0;
  };
  /// The chunk's own numbers for one kind of id, from 1. Zero means not defined yet.
  struct Numbering {
    std::vector<std::uint32_t> by_id;
    std::uint32_t count = 0;
  };

  void put_checkpoint(const LedgerState& state);
  void put_address(std::uint64_t address, std::uint64_t expected);
  template <class Record>
  void put_record(const Record& record, Time microseconds = 0);
  /// The result is valid until the next call.
  template <class Record>
  std::string_view encode_fields(const Record& record);
  template <class Value>
  void put_value(ByteWriter& out, std::uint64_t number, const Value& value, bool keeps_zero);

  // The number that stands for a value in this chunk. Its definition is written if it is new.
  template <class Id, class Record>
  std::uint64_t define(Numbering& numbering, Id id, const Record& definition);
  std::uint64_t number_of(TextId id);
  std::uint64_t number_of(StackId id);
  std::uint64_t number_of(SiteId id);
  std::uint64_t number_of(DeviceId id);
  std::uint64_t number_of(BlockId id);

  const Catalog* catalog_;
  ByteWriter* out_;
  Time time_ = 0;
  /// A record is put together here, since its length comes first. Its inner records and new
  /// definitions take the next.
  std::deque<ByteWriter> drafts_;
  std::size_t depth_ = 0;
  Numbering texts_, stacks_, sites_, devices_;
  /// By number, less one. Each step meets them in this order again, which spares most look-ups.
  std::vector<KeyUse> keys_;
  tsl::robin_map<AllocationKey, std::uint32_t, KeyHash> key_places_;
  std::uint32_t next_key_ = 0;
  /// The chunk numbers blocks afresh, so that the decoder can derive each new number.
  BlockNumbers block_numbers_;
  std::vector<BlockId> chunk_block_;
  std::uint64_t last_block_ = 0;
  std::uint64_t last_address_ = 0;
};

}  // namespace memgauge::formats
