#include "system/gaps.hpp"

#include <array>
#include <atomic>

#include "model/metadata.hpp"
#include "system/warning.hpp"

namespace memgauge::system {
namespace {

std::array<std::atomic<const char*>, 16> noted_gaps{};
std::atomic<bool> has_stopped{false};

}  // namespace

void note_gap(const char* sentence) noexcept {
  for (std::atomic<const char*>& slot : noted_gaps) {
    const char* seen = nullptr;
    if (slot.compare_exchange_strong(seen, sentence) || seen == sentence) return;
  }
}

void stop_measuring(const std::exception& error) noexcept {
  has_stopped = true;
  note_gap("memgauge stopped measuring after an error of its own, so later memory is missing");
  warn_once("internal", "stopped measuring after an error of its own; the program goes on");
  warn_once("internal cause", error.what());
}

bool has_stopped_measuring() noexcept { return has_stopped.load(std::memory_order_relaxed); }

std::vector<std::pair<std::string, std::string>> metadata_of_gaps() {
  std::vector<std::pair<std::string, std::string>> metadata;
  for (const char* const sentence : noted_gaps) {
    if (sentence == nullptr) break;
    metadata.emplace_back(
        std::string(metadata::unmeasured_prefix) + std::to_string(metadata.size()), sentence);
  }
  return metadata;
}

}  // namespace memgauge::system
