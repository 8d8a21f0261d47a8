#pragma once

#include <optional>
#include <string>
#include <utility>

namespace memgauge::sensors {

struct Unknown {
  std::string reason;
};

/// A reading, or the reason why there is none.
template <class Value>
struct Sensed {
  // NOLINTBEGIN(google-explicit-constructor): either converts, as for std::optional.
  Sensed(Value known) : value(std::move(known)) {}
  Sensed(Unknown unknown) : reason(std::move(unknown.reason)) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<Value> value;
  std::string reason;
};

}  // namespace memgauge::sensors
