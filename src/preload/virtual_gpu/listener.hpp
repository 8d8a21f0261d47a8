#pragma once

#include <cstddef>

// Tells the monitor, if one listens, where the virtual GPU has to make something up.
// src/probes/virtual_gpu_probe.cpp has the other side.
namespace memgauge::virtual_gpu {

enum class Notification : int { read_back, missing_call, library_guessed };

/// Call without the machine's lock.
void tell(Notification notification, const char* name, std::size_t size = 0);

/// A function that names itself to the listener, and fails as the driver would.
void* missing_driver_call(const char* name);

}  // namespace memgauge::virtual_gpu
