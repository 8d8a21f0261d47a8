#pragma once

#include <string>

#include "memgauge/report.hpp"

namespace memgauge::formats {

/// ASCII only, so that no terminal or locale can misread it.
std::string to_json(const Report& report);
std::string rows_json(const std::vector<TensorRow>& rows);
std::string lines_json(const std::vector<LineBytes>& lines);

}  // namespace memgauge::formats
