#pragma once

#include <string_view>

namespace memgauge::system {

/// One line on stderr, and only the first time for each `topic`.
void warn_once(std::string_view topic, std::string_view message) noexcept;

}  // namespace memgauge::system
