#pragma once

#include <cstdint>

#include "formats/snapshot/snapshot.hpp"

// What a snapshot leaves out about where its blocks lie.
namespace memgauge::formats {

/// Undoes the trace, so that the segments and blocks are those of its start.
void rewind(Snapshot::Device& device);

/// The size of the block that serves a request: rounded up, and with the rest of its hole if that
/// was too little to split off.
std::uint64_t block_size_at(const Snapshot::Device& device, std::uint64_t address,
                            std::uint64_t requested);

}  // namespace memgauge::formats
