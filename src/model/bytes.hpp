#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "memgauge/error.hpp"

namespace memgauge {

/// Bytes that cannot be what their writer wrote.
class Malformed : public Error {
 public:
  using Error::Error;
};

constexpr std::uint64_t zigzag(std::uint64_t difference) {
  return (difference << 1U) ^ (0 - (difference >> 63U));
}

constexpr std::uint64_t unzigzag(std::uint64_t code) { return (code >> 1U) ^ (0 - (code & 1U)); }

inline void put_u32(std::string& out, std::uint32_t value) {
  for (unsigned shift = 0; shift < 32; shift += 8) out.push_back(static_cast<char>(value >> shift));
}

inline std::uint32_t u32_at(std::string_view bytes, std::size_t offset) {
  const auto byte = [&](std::size_t i) {
    return static_cast<std::uint32_t>(static_cast<unsigned char>(bytes[offset + i]));
  };
  return byte(0) | byte(1) << 8U | byte(2) << 16U | byte(3) << 24U;
}

/// Collects bytes. A number costs one check for room, where a string would make one for each byte.
class ByteWriter {
 public:
  [[gnu::always_inline]] void varint(std::uint64_t value) {
    constexpr std::size_t longest = 10;
    char* at = make_room(longest);
    for (; value >= 0x80; value >>= 7U) *at++ = static_cast<char>(value | 0x80U);
    *at++ = static_cast<char>(value);
    size_ = static_cast<std::size_t>(at - buffer_.data());
  }

  void append(std::string_view bytes) {
    size_ += bytes.copy(make_room(bytes.size()), bytes.size());
  }

  /// With its length before it.
  void text(std::string_view bytes) {
    varint(bytes.size());
    append(bytes);
  }

  /// Valid until the next change.
  [[nodiscard]] std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

 private:
  [[gnu::always_inline]] char* make_room(std::size_t count) {
    if (buffer_.size() - size_ < count) [[unlikely]]
      buffer_.resize(size_ + (size_ / 2) + (2 * count));
    return buffer_.data() + size_;
  }

  std::string buffer_;
  std::size_t size_ = 0;
};

/// Reads from the front of some bytes. Throws Malformed rather than read past their end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes = {}) : rest_(bytes) {}

  [[nodiscard]] std::size_t remaining() const { return rest_.size(); }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<std::uint64_t>(byte & 0x7fU) << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed("a number does not end");
  }

  /// A count of items that each take a byte or more, which bounds what a file can make us hold.
  std::size_t count() {
    const std::uint64_t value = varint();
    if (value > rest_.size()) throw Malformed("a count exceeds the data");
    return value;
  }

  std::string_view text() {
    const std::size_t length = count();
    const std::string_view result = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return result;
  }

 private:
  std::string_view rest_;
};

/// CRC-32 as in zlib.
std::uint32_t crc32(std::string_view bytes);

}  // namespace memgauge
