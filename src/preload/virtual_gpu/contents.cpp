#include "preload/virtual_gpu/contents.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>

namespace memgauge::virtual_gpu {
namespace {

/// Pages that were never written take no memory, so a checkpoint of a large model takes none.
void fill_with_zeros(std::span<std::byte> bytes) {
  static constexpr std::array<std::byte, 4096> zeros{};
  while (!bytes.empty()) {
    const std::span part = bytes.first(std::min(bytes.size(), zeros.size()));
    if (std::memcmp(part.data(), zeros.data(), part.size()) != 0)
      std::ranges::fill(part, std::byte{0});
    bytes = bytes.subspan(part.size());
  }
}

}  // namespace

Contents::Pieces::const_iterator Contents::first_ending_after(std::uint64_t address) const {
  const auto after = pieces_.upper_bound(address);
  if (after == pieces_.begin()) return after;
  const auto before = std::prev(after);
  return before->first + before->second.size() > address ? before : after;
}

void Contents::keep(std::uint64_t address, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  pieces_[address].assign(bytes.begin(), bytes.end());
  kept_ += bytes.size();
}

void Contents::clear(std::uint64_t address, std::size_t size) {
  const std::uint64_t end = address + size;
  for (auto at = first_ending_after(address); size > 0 && at != pieces_.end() && at->first < end;) {
    const auto piece = pieces_.extract(at++);
    const std::span<const std::byte> bytes = piece.mapped();
    kept_ -= bytes.size();
    if (piece.key() < address) keep(piece.key(), bytes.first(address - piece.key()));
    if (piece.key() + bytes.size() > end) keep(end, bytes.subspan(end - piece.key()));
  }
}

void Contents::write(std::uint64_t address, std::span<const std::byte> bytes) {
  clear(address, bytes.size());
  // Past the budget only tiny writes are kept: those are the ones that steer a program.
  const std::size_t limit = kept_ < most_kept ? largest_write : largest_tiny_write;
  if (bytes.size() <= limit) keep(address, bytes);
}

void Contents::fill(std::uint64_t address, std::size_t size, std::byte value) {
  if (value == std::byte{0} || size > largest_write) {
    clear(address, size);
  } else {
    write(address, std::vector(size, value));
  }
}

void Contents::read(std::uint64_t address, std::span<std::byte> bytes) const {
  fill_with_zeros(bytes);
  const std::uint64_t end = address + bytes.size();
  for (auto at = first_ending_after(address); at != pieces_.end() && at->first < end; ++at) {
    const std::uint64_t from = std::max(address, at->first);
    const std::uint64_t to = std::min(end, at->first + at->second.size());
    std::ranges::copy(std::span(at->second).subspan(from - at->first, to - from),
                      bytes.subspan(from - address).begin());
  }
}

void Contents::copy(std::uint64_t to, std::uint64_t from, std::size_t size) {
  const auto source = first_ending_after(from);
  if (size > largest_write || source == pieces_.end() || source->first >= from + size) {
    clear(to, size);
    return;
  }
  std::vector<std::byte> bytes(size);
  read(from, bytes);
  write(to, bytes);
}

}  // namespace memgauge::virtual_gpu
