#pragma once

#include <string_view>

#include "analysis/inquest.hpp"

namespace memgauge::analysis {

enum class Category : std::uint8_t {
  parameters,
  gradients,
  optimizer,
  activations,
  temporaries,
  other
};

/// What a site's blocks are, at a moment when the thread was in the phase `during`.
Category category_of(const Site& site, Phase during);

/// "optimizer state".
std::string_view name_of(Category category);

PeakReport describe_peak(Inquest& inquest, DeviceId device);

}  // namespace memgauge::analysis
