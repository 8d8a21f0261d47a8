#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace memgauge::virtual_gpu {

/// Device addresses lie above any that the host can map, so they are never confused with the
/// host's, need no mapping, and fault if the host touches them, as real ones do.
constexpr std::uint64_t first_device_address = std::uint64_t{1} << 48U;
constexpr std::uint64_t addresses_per_device = std::uint64_t{1} << 48U;
constexpr std::uint64_t page_size = std::uint64_t{2} << 20U;

constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// Hands out one device's addresses from the top down, as the real driver does. PyTorch breaks
/// ties between free blocks by address, so peaks repeat only if addresses do.
class AddressSpace {
 public:
  explicit AddressSpace(int device)
      : bottom_(first_device_address +
                (static_cast<std::uint64_t>(device) * addresses_per_device)) {}

  std::optional<std::uint64_t> take(std::uint64_t size) {
    if (size > addresses_per_device) return std::nullopt;
    size = round_up(size, page_size);
    std::uint64_t top = bottom_ + addresses_per_device;
    for (const auto& [address, length] : taken_) {
      if (top - (address + length) >= size) break;
      top = address;
    }
    if (top - bottom_ < size) return std::nullopt;
    taken_[top - size] = size;
    return top - size;
  }

  void give_back(std::uint64_t address) { taken_.erase(address); }

 private:
  std::uint64_t bottom_;
  std::map<std::uint64_t, std::uint64_t, std::greater<>> taken_;
};

}  // namespace memgauge::virtual_gpu
