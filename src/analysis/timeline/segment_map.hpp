#pragma once

#include "analysis/process_view.hpp"
#include "analysis/timeline/line_table.hpp"
#include "analysis/timeline/live_categories.hpp"

namespace memgauge::analysis {

/// The device's segments as they are now, in about `most_pieces` pieces at most. Empty if it has
/// no segments.
std::optional<SegmentMap> map_segments(ProcessView& view, DeviceId device,
                                       const LiveCategories& parts, LineTable& lines,
                                       std::size_t most_pieces);

}  // namespace memgauge::analysis
