#pragma once

#include <string_view>

// Each takes any bytes, and must neither crash nor hang. Refusing them is fine.
namespace memgauge::fuzz {

void recording(std::string_view input);
void pickle(std::string_view input);
/// The files of /proc and of a cgroup, with a zero byte between one and the next.
void kernel_text(std::string_view input);
void sizes(std::string_view input);

}  // namespace memgauge::fuzz
