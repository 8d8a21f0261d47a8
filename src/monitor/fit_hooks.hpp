#pragma once

// The side of `memgauge fit` that runs inside the program: it notes where the virtual GPU's answer
// may differ from a real one, and stops the program when going on would tell nothing.
namespace memgauge::monitor {

/// Call once PyTorch is loaded. Does nothing outside `fit`.
void attach_fit_hooks();

/// Call after each step. Does not return if that was the last one wanted.
void stop_if_enough_steps();

}  // namespace memgauge::monitor
