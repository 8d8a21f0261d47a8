#pragma once

#include "analysis/inquest.hpp"
#include "analysis/timeline/line_table.hpp"
#include "analysis/timeline/uses.hpp"

namespace memgauge::analysis {

/// The device's segments as they are now, in about `most_pieces` pieces at most. Empty if it has
/// no segments.
std::optional<SegmentMap> map_segments(Inquest& inquest, DeviceId device, const LiveParts& parts,
                                       LineTable& lines, std::size_t most_pieces);

}  // namespace memgauge::analysis
