#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace memgauge::probes {

/// Laid out like `virtual_gpu::Notification`.
enum class VirtualGpuEvent : int {
  /// `size` bytes are copied to the host.
  read_back,
  /// `name` has no stand-in.
  missing_call,
  /// The library `name` would take memory that the stand-in cannot know.
  library_guessed
};

using VirtualListener = void (*)(VirtualGpuEvent notification, const char* name, std::size_t size);

/// Also sends every GPU call of PyTorch's that has no stand-in to `listener`, which must not return
/// from one. Does nothing without the virtual GPU.
void attach_virtual_gpu_probe(VirtualListener listener);

/// The ATen operators on the calling thread's native stack, such as "nonzero". Slow.
std::vector<std::string> running_operators();

}  // namespace memgauge::probes
