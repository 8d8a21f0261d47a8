#pragma once

namespace memgauge::probes {

struct ExitHandlers {
  void (*exiting)(int code) noexcept;
  /// The process is about to become another program, unless that fails.
  void (*replacing)() noexcept;
};

/// Watches the ways out that skip `exit`'s handlers, in the library or executable that holds
/// `interpreter_symbol`. Every multiprocessing child leaves through `_exit`.
void attach_exit_probe(const void* interpreter_symbol, ExitHandlers handlers);

}  // namespace memgauge::probes
