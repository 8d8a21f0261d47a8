#include "formats/export/pickle_writer.hpp"

#include <bit>

#include "model/bytes.hpp"
#include "model/text.hpp"

namespace memgauge::formats {

PickleWriter::PickleWriter(system::OutputFile& out) : out_(&out) { out_->write("\x80\x04"); }

void PickleWriter::number(std::uint64_t value) {
  std::string bytes;
  if (value <= UINT8_MAX) {
    bytes = {'K', static_cast<char>(value)};
  } else if (value <= INT32_MAX) {
    bytes = "J";
    put_u32(bytes, static_cast<std::uint32_t>(value));
  } else {
    // Two's complement, so the top bit must stay clear.
    const auto length = (static_cast<unsigned>(std::bit_width(value)) / 8) + 1;
    bytes = {'\x8a', static_cast<char>(length)};
    for (unsigned i = 0; i < length; ++i, value >>= 8U) bytes.push_back(static_cast<char>(value));
  }
  out_->write(bytes);
}

void PickleWriter::boolean(bool value) { out_->write(value ? "\x88" : "\x89"); }

void PickleWriter::text(std::string_view value) {
  if (const auto known = texts_.find(value); known != texts_.end()) {
    repeat(known->second);
    return;
  }
  const std::string letters = printable(value);
  std::string head = "X";
  put_u32(head, static_cast<std::uint32_t>(letters.size()));
  out_->write(head + letters);
  texts_.emplace(value, remember());
}

void PickleWriter::pair(std::uint64_t first, std::uint64_t second) {
  number(first);
  number(second);
  out_->write("\x86");
}

void PickleWriter::begin_dictionary() { out_->write("}("); }
void PickleWriter::end_dictionary() { out_->write("u"); }
void PickleWriter::begin_list() { out_->write("]"); }
void PickleWriter::append() { out_->write("a"); }

std::uint32_t PickleWriter::remember() {
  out_->write("\x94");
  return remembered_++;
}

void PickleWriter::repeat(std::uint32_t name) {
  std::string bytes = "j";
  if (name <= UINT8_MAX) {
    bytes = {'h', static_cast<char>(name)};
  } else {
    put_u32(bytes, name);
  }
  out_->write(bytes);
}

void PickleWriter::finish() { out_->write("."); }

}  // namespace memgauge::formats
