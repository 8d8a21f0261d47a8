#pragma once

#include <string>

#include "memgauge/report.hpp"

namespace memgauge::formats {

/// ASCII only, so that no terminal or locale can misread it.
std::string to_json(const Report& report);

}  // namespace memgauge::formats
