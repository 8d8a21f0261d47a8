#pragma once

#include <cstdint>
#include <vector>

namespace memgauge::probes {

/// Laid out like `virtual_gpu::Notification`.
enum class VirtualGpuEvent : int {
  /// `name` has no stand-in.
  missing_call,
  /// The library `name` takes memory that the stand-in cannot know, and estimates as `number`.
  library_guessed,
  /// The program asks for the GPU with this `number`, and has fewer.
  missing_device
};

using VirtualListener = void (*)(VirtualGpuEvent notification, const char* name,
                                 std::uint64_t number);

/// Also sends every GPU call of PyTorch's that has no stand-in to `listener`, which must not return
/// from one. Does nothing without the virtual GPU.
void attach_virtual_gpu_probe(VirtualListener listener);

/// Laid out like `virtual_gpu::MemoryAccess`.
struct MemoryAccess {
  enum class Kind : int {
    upload,
    /// The bytes have arrived, and the watcher may change them.
    download,
    copy,
    /// A copy that stands for what other ranks would send.
    collective,
    /// `to` gets bytes that are not given.
    overwrite,
    /// PyTorch's allocator may be locked.
    free,
    /// `from` is the kernel's array of pointers to its arguments.
    launch,
    driver_launch,
    begin_capture,
    end_capture
  };

  Kind kind{};
  void* to = nullptr;
  void* from = nullptr;
  std::uint64_t size = 0;
  /// How many copies are made, one after another.
  std::uint64_t times = 1;
};

/// False without the virtual GPU.
bool watch_virtual_memory(void (*watcher)(const MemoryAccess& access));

/// The GPU addresses among a launch's arguments. Nothing says how many or how large those are, so
/// it reads the calling thread's stack around them, and may find stale addresses too.
std::vector<std::uint64_t> addresses_in(const MemoryAccess& launch);

/// Under a dispatch mode, PyTorch's composite operators and autograd avoid in-place writes, and so
/// allocate more. This keeps them on their usual paths.
bool hide_dispatch_mode();

}  // namespace memgauge::probes
