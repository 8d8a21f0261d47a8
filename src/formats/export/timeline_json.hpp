#pragma once

#include <string>

#include "model/timeline.hpp"

namespace memgauge::formats {

/// For the HTML page's script alone, so its shape may change. Long lists are in columns, in which
/// each number is the difference from the one before.
std::string to_json(const Timelines& timelines);

}  // namespace memgauge::formats
