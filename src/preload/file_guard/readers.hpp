#pragma once

namespace memgauge::file_guard {

/// An original has been copied into the overlay, to be changed. Whoever has it open, in any process
/// of the job, reads the copy from now on.
void announce_copy(const char* original, const char* copy);

}  // namespace memgauge::file_guard
