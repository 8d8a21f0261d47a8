#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "system/gaps.hpp"
#include "system/warning.hpp"

// What the operator layer's handlers of operators and of the virtual GPU's calls share.
namespace memgauge::cpython {

namespace nb = nanobind;

/// The operator that the calling thread is running on the virtual GPU.
struct RunningOperator {
  /// If so, its record stands for all its kernels and copies.
  bool is_recorded = false;
  /// What to answer when it reads the length of its result.
  std::optional<std::uint64_t> length{};
};
inline constinit thread_local RunningOperator running_operator;

class RunningScope {
 public:
  explicit RunningScope(RunningOperator now) : before_(std::exchange(running_operator, now)) {}
  RunningScope(const RunningScope&) = delete;
  RunningScope& operator=(const RunningScope&) = delete;
  ~RunningScope() { running_operator = before_; }

 private:
  RunningOperator before_;
};

/// A fault of ours must not become the program's, and must not pass for an answer.
template <class Work>
void without_raising(const Work& work) {
  const auto give_up = [](const char* what) {
    system::note_gap("memgauge failed to follow a value on the virtual GPU");
    system::warn_once("values",
                      std::string("could not follow a value on the virtual GPU: ") + what);
  };
  try {
    work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // Ctrl-C belongs to the program.
    give_up(error.what());
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

}  // namespace memgauge::cpython
