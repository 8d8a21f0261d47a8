#pragma once

#include <string_view>

// What memgauge has told the guard through the environment, as it was when the process started.
namespace memgauge::file_guard {

/// MEMGAUGE_GUARD's folder, which the program may write in.
std::string_view guard_folder();
/// Inside that folder: the program's changes, and what the guard shares between processes.
std::string_view overlay_folder();
std::string_view state_folder();

/// Every MEMGAUGE_ variable as NAME=value, each followed by a zero byte.
std::string_view own_variables();
/// The value of one of them, or nothing.
std::string_view own_variable(std::string_view name);

/// False without MEMGAUGE_GUARD, and while memgauge writes its own output or keeps a download.
bool is_guarding();

/// Adds a line to the list that the user is shown at the end.
void note_withheld(std::string_view kind, std::string_view target);

}  // namespace memgauge::file_guard
