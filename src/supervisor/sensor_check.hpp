#pragma once

#include <string>
#include <vector>

namespace memgauge::supervisor {

struct SensorState {
  bool works = false;
  std::string sensor;
  /// What it reads now, or why it reads nothing.
  std::string detail;
};

/// Tries each sensor once on this machine.
std::vector<SensorState> check_sensors();

}  // namespace memgauge::supervisor
