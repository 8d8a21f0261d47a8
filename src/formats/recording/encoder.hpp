#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/recording/fields.hpp"
#include "ledger/block_numbers.hpp"

namespace memgauge::formats {

/// Encodes one chunk. A text, stack or site is spelled out where the chunk first uses it, so that
/// the chunk can be read without any other.
class ChunkEncoder {
 public:
  /// `out` gets the checkpoint now, and each event later. It and `catalog` must outlive this.
  ChunkEncoder(const Catalog& catalog, const LedgerState& state, std::string& out);

  void add(Time time, const event::Allocate& event);
  void add(Time time, const event::Free& event);
  void add(Time time, const Event& event);

  [[nodiscard]] std::size_t shape_count() const { return shapes_.size(); }

 private:
  struct ShapeHash {
    std::size_t operator()(const AllocationKey& shape) const {
      return hash_of(shape.site, shape.stage, shape.size);
    }
  };
  struct ShapeUse {
    AllocationKey shape;
    std::uint64_t last_address = 0;
  };
  /// The chunk's own numbers for one kind of id, from 1. Zero means not spelled out yet.
  struct Numbering {
    std::vector<std::uint32_t> by_id;
    std::uint32_t count = 0;
  };

  void put_checkpoint(const LedgerState& state);
  void put_head(Tag tag, std::uint64_t first_field, Time time);
  void put_address(std::uint64_t address, std::uint64_t expected);
  /// Writes the id's number. True when it had none, and its definition must follow.
  template <class Id>
  bool put_reference(Numbering& numbering, Id id);

  void put(TextId id);
  void put(StackId id);
  void put(SiteId id);
  void put(DeviceId id);
  void put(BlockId id);
  void put(std::int64_t value);
  template <class Value>
  void put(const std::optional<Value>& value);
  template <class Value>
  void put(const Value& value);

  const Catalog* catalog_;
  std::string* out_;
  Time time_;
  Numbering texts_, stacks_, sites_, devices_;
  /// By number, less one. Each step meets them in this order again, which spares most look-ups.
  std::vector<ShapeUse> shapes_;
  tsl::robin_map<AllocationKey, std::uint32_t, ShapeHash> shape_places_;
  std::uint32_t next_shape_ = 0;
  /// The chunk numbers blocks afresh, so that the decoder can derive each new number.
  BlockNumbers block_numbers_;
  std::vector<BlockId> chunk_block_;
  std::uint64_t last_block_ = 0;
  std::uint64_t last_address_ = 0;
};

}  // namespace memgauge::formats
