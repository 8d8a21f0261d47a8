#pragma once

#include <exception>
#include <thread>
#include <utility>

#include "system/gaps.hpp"
#include "system/warning.hpp"

#include "system/system.hpp"

namespace memgauge::system {

/// Starts a thread that takes none of the program's signals and cannot end the program.
template <class Work>
std::thread start_background_thread(const char* name, Work work) {
  return system::start_quiet_thread(name, [name, work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      note_gap("one of memgauge's sensors stopped after an error, so later readings are missing");
      warn_once(name, error.what());
    }
  });
}

}  // namespace memgauge::system
