#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tracking/record.hpp"

// The side of `memgauge fit` that runs inside the program: it notes where the virtual GPU's answer
// may differ from a real one, and stops the program when going on would tell nothing.
namespace memgauge::monitor {

/// Call once PyTorch is loaded. Does nothing outside `fit`.
void attach_fit_hooks();

/// Call after each step. Does not return if that was the last one wanted.
void stop_if_enough_steps();

/// In the form of `metadata::exception_lines`.
std::string lines_of(std::span<const tracking::FrameText> frames);

/// Ends a program that waits at these lines for a value that never comes. Returns outside `fit`.
void stop_in_loop(const std::string& lines);

/// Ends a program that asks for `cuda:<index>` and has fewer GPUs. Returns outside `fit`.
void stop_for_missing_gpu(std::uint64_t index);

}  // namespace memgauge::monitor
