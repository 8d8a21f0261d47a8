#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>
#include <utility>

#include "monitor/warning.hpp"

namespace memgauge::monitor {

/// Starts a thread that takes none of the program's signals and cannot end the program.
template <class Work>
std::thread start_background_thread(const char* name, Work work) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    BlockedSignals(const BlockedSignals&) = delete;
    BlockedSignals& operator=(const BlockedSignals&) = delete;
    ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const blocked;
  return std::thread([name, work = std::move(work)] {
    ::pthread_setname_np(::pthread_self(), name);
    try {
      work();
    } catch (const std::exception& error) {
      warn_once(name, error.what());
    }
  });
}

}  // namespace memgauge::monitor
