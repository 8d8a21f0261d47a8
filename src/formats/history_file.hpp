#pragma once

#include <filesystem>

#include "formats/recording/run_folder.hpp"
#include "formats/snapshot/snapshot_reader.hpp"

// Opens a recording or a PyTorch snapshot, whichever the file is. Both functions throw Error.
namespace memgauge::formats {

inline History read_history(const std::filesystem::path& file, const Watchers& watch = {}) {
  if (may_be_snapshot(file)) return read_snapshot(open_unpacked(file), file.string(), watch);
  return read_recording(file, watch);
}

/// Of a recording, it reads only the last chunk.
inline History read_latest_history(const std::filesystem::path& file) {
  return may_be_snapshot(file) ? read_history(file) : read_latest(file);
}

}  // namespace memgauge::formats
