#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/bytes.hpp"

// How entries and fields are laid out in a frame. docs/recording-format.md is the specification.
namespace memgauge::formats {

/// The low bits of the number that starts an entry.
enum class Tag : std::uint8_t { allocate, free, free_pending, record };
constexpr unsigned tag_bits = 2;

/// Device addresses are multiples of this, so differences are stored in this unit.
constexpr std::uint64_t address_unit = 512;
/// In place of such a difference, it announces an address in full.
constexpr std::uint64_t full_address = 1;

struct EntryHead {
  Tag tag{};
  /// An allocation key, a distance to a block or a kind of record.
  std::uint64_t number = 0;
  /// Since the entry before.
  std::uint64_t microseconds = 0;
};

[[gnu::always_inline]] inline void put_head(ByteWriter& out, const EntryHead& head) {
  out.varint(head.number << tag_bits | static_cast<std::uint64_t>(head.tag));
  out.varint(head.microseconds);
}

inline EntryHead read_head(ByteReader& in) {
  const std::uint64_t first = in.varint();
  return {static_cast<Tag>(first % (1U << tag_bits)), first >> tag_bits, in.varint()};
}

[[gnu::always_inline]] inline void put_field(ByteWriter& out, std::uint64_t number,
                                             std::uint64_t value) {
  out.varint(2 * number);
  out.varint(value);
}

inline void put_field(ByteWriter& out, std::uint64_t number, std::string_view bytes) {
  out.varint((2 * number) + 1);
  out.text(bytes);
}

/// A field as it is stored, which can be read without knowing what it means.
struct StoredField {
  std::uint64_t number = 0;
  bool has_bytes = false;
  std::uint64_t value = 0;
  std::string_view bytes{};
};

inline StoredField read_field(ByteReader& in) {
  const std::uint64_t key = in.varint();
  if (key % 2 == 0) return {key / 2, false, in.varint()};
  return {key / 2, true, 0, in.text()};
}

}  // namespace memgauge::formats
