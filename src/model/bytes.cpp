#include "model/bytes.hpp"

namespace memgauge {
namespace {

/// Row n advances the checksum over a byte that is followed by n more.
constexpr auto crc_tables = [] {
  std::array<std::array<std::uint32_t, 256>, 4> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0xedb88320U : 0U);
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    crc ^= u32_at(bytes, 0);
    crc = crc_tables[3][crc & 0xffU] ^ crc_tables[2][(crc >> 8U) & 0xffU] ^
          crc_tables[1][(crc >> 16U) & 0xffU] ^ crc_tables[0][crc >> 24U];
  }
  for (const char byte : bytes) {
    crc = crc_tables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xffU] ^ (crc >> 8U);
  }
  return ~crc;
}

}  // namespace memgauge
