#pragma once

#include <stdexcept>

namespace memgauge {

/// Bad input or an unusable resource. `what()` is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace memgauge
