#pragma once

#include <istream>
#include <string>

#include "ledger/watchers.hpp"

namespace memgauge::formats {

/// Replays a recording into a ledger. Damage costs the rest of its chunk and is noted in the
/// result. Throws Error when `in` is no recording or holds nothing readable.
History read_recording(std::istream& in, const std::string& name, const Watchers& watch = {});

}  // namespace memgauge::formats
