#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/bytes.hpp"

namespace memgauge::formats {

/// Rewrites the frames of one version 1 chunk as version 2. Throws Malformed.
///
/// Frozen: it turns bytes into bytes and knows none of our structs, so no change to the ledger can
/// change what an old file means.
class Version1Upgrader {
 public:
  /// Call once, before anything else. A result is valid until the next call.
  std::string_view upgrade_checkpoint(std::string_view payload);
  std::string_view upgrade_events(std::string_view payload);

 private:
  // These read from `in_` what `layout` describes. Definitions go straight to `out_`.
  void upgrade_value(std::string_view layout, std::uint64_t number, ByteWriter& fields);
  ByteWriter upgrade_fields(std::string_view layout);

  void put_record(std::uint64_t kind, const ByteWriter& fields, std::uint64_t microseconds = 0);
  std::uint64_t read_name(std::uint64_t kind, std::uint64_t& count);
  std::uint64_t read_site();
  std::uint64_t read_stack();
  void upgrade_allocation(std::uint64_t key, std::uint64_t microseconds);

  ByteReader in_;
  ByteWriter out_;
  /// How many of each the chunk has defined.
  std::uint64_t texts_ = 0;
  std::uint64_t devices_ = 0;
  std::uint64_t stacks_ = 0;
  std::uint64_t sites_ = 0;
  /// The number of the device "cpu", whose allocations have no address.
  std::uint64_t cpu_ = 0;
  /// By the key's number, less one.
  std::vector<bool> has_address_;
};

}  // namespace memgauge::formats
