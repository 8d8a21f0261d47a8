#pragma once

#include <optional>
#include <string>

#include "formats/export/snapshot_writer.hpp"

namespace memgauge::api {

/// What to export. With neither a rank nor a pid: every process that trains, or for a snapshot,
/// the one that the report is about.
struct Selection {
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> pid;
  formats::StepRange steps;
};

/// `format` is "snapshot", "perfetto" or "csv". Returns words for what was written. Throws Error.
std::string export_run(const Report& report, std::string_view format, const Selection& selection,
                       system::OutputFile& out, const Progress& progress);

/// Throws Error if `path` is a recording, or the file that the report was read from.
void refuse_own_file(const Report& report, const std::filesystem::path& path);

}  // namespace memgauge::api
