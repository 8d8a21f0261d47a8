#include "system/warning.hpp"

#include <array>
#include <atomic>
#include <functional>
#include <tuple>

#include "system/system.hpp"

namespace memgauge::system {
namespace {

/// Lock-free, because a fork may happen while another thread is warning.
bool is_first_time(std::string_view topic) {
  static std::array<std::atomic<std::size_t>, 32> warned{};
  const std::size_t key = std::hash<std::string_view>{}(topic) | 1U;
  for (std::atomic<std::size_t>& slot : warned) {
    std::size_t seen = 0;
    if (slot.compare_exchange_strong(seen, key)) return true;
    if (seen == key) break;
  }
  return false;
}

}  // namespace

void warn_once(std::string_view topic, std::string_view message) noexcept {
  if (!is_first_time(topic)) return;
  system::write_to_stderr("memgauge: ", message, "\n");
}

}  // namespace memgauge::system
