#pragma once

#include <vector>

#include "ledger/state.hpp"

namespace memgauge {

struct PlacedSegment {
  std::uint64_t address = 0;
  Segment segment;
  /// Live and pending ones, by address. They point into the state.
  std::vector<const Block*> blocks;

  /// Calls `visit(address, size, block)` for each block, and with null for each hole.
  template <class Visit>
  void tile(Visit visit) const {
    std::uint64_t covered = address;
    for (const Block* block : blocks) {
      if (block->address > covered) visit(covered, block->address - covered, nullptr);
      visit(block->address, block->size, block);
      covered = std::max(covered, block->address + block->size);
    }
    const std::uint64_t end = address + segment.size;
    if (end > covered) visit(covered, end - covered, nullptr);
  }
};

/// By address. Adjoining ranges of an expandable segment are one, as blocks can span them.
std::vector<PlacedSegment> lay_out(const LedgerState& state, DeviceId device);

}  // namespace memgauge
