#pragma once

#include <cstdint>

// Tells the monitor, if one listens, where the virtual GPU has to make something up, and what
// happens to its memory. src/probes/virtual_gpu_probe.hpp has the other side, and says more.
namespace memgauge::virtual_gpu {

enum class Notification : int { missing_call, library_guessed, missing_device };

enum class Access : int {
  upload,
  download,
  copy,
  collective,
  overwrite,
  free,
  launch,
  driver_launch,
  begin_capture,
  end_capture
};

struct MemoryAccess {
  Access kind{};
  const void* to = nullptr;
  const void* from = nullptr;
  std::uint64_t size = 0;
  std::uint64_t times = 1;
};

/// Call these without the machine's lock.
void tell(Notification notification, const char* name, std::uint64_t number = 0);
void tell(const MemoryAccess& access);

/// Tells the most bytes that have been estimated for this library, whose name must be a literal.
void tell_estimate(const char* library, std::uint64_t bytes);

bool is_memory_watched();

/// A function that names itself to the listener, and fails as the driver would.
void* missing_driver_call(const char* name);

}  // namespace memgauge::virtual_gpu
