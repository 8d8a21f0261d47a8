#pragma once

#include <filesystem>
#include <string>

#include "formats/snapshot/byte_source.hpp"
#include "ledger/history.hpp"
#include "ledger/watchers.hpp"

namespace memgauge::formats {

/// Whether the file starts as a pickle or as a gzip file does.
bool may_be_snapshot(const std::filesystem::path& file);

/// Passes a PyTorch snapshot through a ledger, as the events that a recording would have held.
/// Throws Error.
History read_snapshot(const ByteSource& source, const std::string& name,
                      const Watchers& watch = {});

}  // namespace memgauge::formats
