#pragma once

// Linux's numbers, which are those in a run's folder wherever it is read.
namespace memgauge::signals {

constexpr int hangup = 1;
constexpr int interrupt = 2;
constexpr int illegal_instruction = 4;
constexpr int abort = 6;
constexpr int bus_error = 7;
constexpr int arithmetic_error = 8;
constexpr int kill = 9;
constexpr int segmentation_fault = 11;
constexpr int terminate = 15;

/// Shells report a child's death by signal N as this plus N.
constexpr int shell_base = 128;

}  // namespace memgauge::signals
