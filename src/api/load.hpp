#pragma once

#include <filesystem>
#include <set>

#include "analysis/report/report_builder.hpp"
#include "model/progress.hpp"
#include "recorder/recordings.hpp"

namespace memgauge::api {

/// `memgauge::load`, with progress. With `this_host_only`, other nodes' files are left alone.
Report load(const std::filesystem::path& run, const Progress& progress,
            bool this_host_only = false);

/// The report that this process would get if it ended now, with this metadata. `run` is a folder
/// in which it is recording. Throws Error.
Report load_as_if_ended(const std::filesystem::path& run, const recorder::MetadataList& ending);

/// Reports on a run again and again while it goes on. It reads only the last chunk of each file,
/// and a file that has ended only once, so it cannot count lost events. Not thread-safe.
class Follower {
 public:
  /// With `this_host_only`, other nodes' files are left alone.
  Follower(const std::filesystem::path& run, bool this_host_only);

  /// Throws Error.
  Report look();

 private:
  std::filesystem::path run_;
  bool this_host_only_;
  analysis::ReportBuilder ended_;
  std::set<std::filesystem::path> ended_files_;
};

}  // namespace memgauge::api
