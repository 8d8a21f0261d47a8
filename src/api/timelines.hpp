#pragma once

#include "model/progress.hpp"
#include "model/timeline.hpp"

namespace memgauge::api {

/// These read again the file that a part of a report came from. They throw Error.
Timeline read_timeline(const ProcessReport& process, std::size_t most_points,
                       const Progress& progress);
Timeline read_timeline(const HostReport& host, std::size_t most_points);

/// For the HTML page: the few processes of most interest and their machines, in a few MB.
Timelines read_timelines(const Report& report, const Progress& progress);

/// For a notebook's cell: only the process that the summary is about, in a few hundred points.
Timelines read_small_timeline(const Report& report);

}  // namespace memgauge::api
