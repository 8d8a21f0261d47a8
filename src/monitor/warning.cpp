#include "monitor/warning.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <tuple>

namespace memgauge::monitor {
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

iovec piece(std::string_view text) { return {const_cast<char*>(text.data()), text.size()}; }

}  // namespace

void warn_once(std::string_view topic, std::string_view message) noexcept {
  if (!is_first_time(topic)) return;
  const std::array line{piece("memgauge: "), piece(message), piece("\n")};
  std::ignore = ::writev(STDERR_FILENO, line.data(), line.size());
}

}  // namespace memgauge::monitor
