#pragma once

#include <string>

#include "model/diff.hpp"

namespace memgauge::formats {

std::string to_json(const Diff& diff);

}  // namespace memgauge::formats
