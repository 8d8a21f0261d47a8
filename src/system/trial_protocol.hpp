#pragma once

#include <csignal>

namespace memgauge::system {

/// How a trial's processes know their supervisor and their last step, and ask to be stopped.
constexpr const char* trial_supervisor_variable = "MEMGAUGE_FIT";
constexpr const char* trial_steps_variable = "MEMGAUGE_FIT_STEPS";
constexpr int trial_stop_signal = SIGURG;

}  // namespace memgauge::system
