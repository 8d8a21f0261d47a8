#include "system/gaps.hpp"

#include <array>
#include <atomic>

#include "model/metadata.hpp"

namespace memgauge::system {
namespace {

std::array<std::atomic<const char*>, 16> noted_gaps{};

}  // namespace

void note_gap(const char* sentence) noexcept {
  for (std::atomic<const char*>& slot : noted_gaps) {
    const char* seen = nullptr;
    if (slot.compare_exchange_strong(seen, sentence) || seen == sentence) return;
  }
}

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
