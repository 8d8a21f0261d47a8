#include "system/own_memory.hpp"

namespace memgauge::system {

std::atomic<std::uint64_t>& own_memory() {
  static std::atomic<std::uint64_t> bytes{0};
  return bytes;
}

}  // namespace memgauge::system
