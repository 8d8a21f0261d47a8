#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "recorder/process_stream.hpp"

// Turns what the operator layer sees into events. Call without the event stream's lock.
namespace memgauge::monitor {

/// While it lives, new blocks are put down to this operator, whichever thread allocates them.
class RunningOperatorName {
 public:
  RunningOperatorName(recorder::ProcessStream& events, std::string_view name);
  RunningOperatorName(const RunningOperatorName&) = delete;
  RunningOperatorName& operator=(const RunningOperatorName&) = delete;
  ~RunningOperatorName();

 private:
  recorder::ProcessStream* events_;
};

struct OperatorResult {
  std::uint64_t address = 0;
  /// A `TensorType`.
  std::string type;
};

/// Call when the operator has finished. Addresses are those at which storages begin.
void record_operator(recorder::ProcessStream& events, std::string_view name,
                     std::span<const std::uint64_t> inputs,
                     std::span<const OperatorResult> results);

}  // namespace memgauge::monitor
