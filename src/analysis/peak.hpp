#pragma once

#include <string_view>

#include "analysis/process_view.hpp"
#include "model/category.hpp"

namespace memgauge::analysis {

/// What a site's blocks are, at a moment when the thread was in the phase `during`.
Category category_of(const Site& site, Phase during);

/// "optimizer state".
std::string_view name_of(Category category);

/// They sum to the peak. What no site is known for is under none.
std::vector<SiteAmount> sites_at_peak(const ProcessView& view, DeviceId device);

PeakReport describe_peak(ProcessView& view, DeviceId device);

}  // namespace memgauge::analysis
