#pragma once

#include <functional>
#include <istream>
#include <string>

#include "ledger/history.hpp"

namespace memgauge::formats {

/// Sees each event just after the history's ledger has applied it.
using EventWatcher = std::function<void(const History&, const Event&)>;

/// Replays a recording into a ledger. Damage costs the rest of its chunk and is noted in the
/// result. Throws Error when `in` is no recording or holds nothing readable.
History read_recording(std::istream& in, const std::string& name, const EventWatcher& watch = {});

}  // namespace memgauge::formats
