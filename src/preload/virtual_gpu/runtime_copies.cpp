// The CUDA runtime's copies, and what keeps a recycled block from showing its old contents.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstring>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

bool on_device(const void* pointer) { return address_of(pointer) >= first_device_address; }

cudaError_t copy(void* to, const void* from, std::size_t size) {
  if (!on_device(to) && !on_device(from)) {
    std::memmove(to, from, size);
  } else if (!on_device(from)) {
    // A watcher keeps uploads itself. Only an operator's own host code then reads them from here.
    if (is_memory_watched() && size > Contents::largest_tiny_write) {
      Machine()->contents.clear(address_of(to), size);
    } else {
      Machine()->contents.write(address_of(to), {static_cast<const std::byte*>(from), size});
    }
    tell({Access::upload, to, from, size});
  } else if (!on_device(to)) {
    Machine()->contents.read(address_of(from), {static_cast<std::byte*>(to), size});
    tell({Access::download, to, from, size});
  } else {
    Machine()->contents.copy(address_of(to), address_of(from), size);
    tell({Access::copy, to, from, size});
  }
  return cudaSuccess;
}

struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

}  // namespace

VIRTUAL_API cudaError_t cudaMemcpy(void* dst, const void* src, std::size_t count,
                                   cudaMemcpyKind /*kind*/) {
  return copy(dst, src, count);
}

VIRTUAL_API cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t count,
                                        cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  return copy(dst, src, count);
}

VIRTUAL_API cudaError_t cudaMemcpyPeerAsync(void* dst, int /*dstDevice*/, const void* src,
                                            int /*srcDevice*/, std::size_t count,
                                            cudaStream_t /*stream*/) {
  return copy(dst, src, count);
}

VIRTUAL_API cudaError_t cudaMemcpy2DAsync(void* dst, std::size_t dpitch, const void* src,
                                          std::size_t spitch, std::size_t width, std::size_t height,
                                          cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  for (std::size_t row = 0; row < height; ++row) {
    copy(static_cast<char*>(dst) + (row * dpitch), static_cast<const char*>(src) + (row * spitch),
         width);
  }
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemset(void* devPtr, int value, std::size_t count) {
  if (on_device(devPtr)) {
    Machine()->contents.fill(address_of(devPtr), count, static_cast<std::byte>(value));
    tell({Access::overwrite, devPtr});
  } else {
    std::memset(devPtr, value, count);
  }
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemsetAsync(void* devPtr, int value, std::size_t count,
                                        cudaStream_t /*stream*/) {
  return cudaMemset(devPtr, value, count);
}

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

/// Stands in front of `c10::reportMemoryUsageToProfiler`, the only sign that PyTorch has freed a
/// block into its cache. No kernel will overwrite the block, so `zeros(1)` would read as an old
/// upload.
VIRTUAL_API void report_usage(void* block, std::int64_t signed_size, std::size_t allocated,
                              std::size_t reserved, TorchDevice device) asm(REPORT_USAGE);

void report_usage(void* block, std::int64_t signed_size, std::size_t allocated,
                  std::size_t reserved, TorchDevice device) {
  if (signed_size < 0 && on_device(block)) {
    const auto size = static_cast<std::size_t>(-signed_size);
    Machine()->contents.clear(address_of(block), size);
    tell({Access::free, block, nullptr, size});
  }
  static auto* const real = reinterpret_cast<decltype(report_usage)*>(
      ::dlsym(::dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), REPORT_USAGE));
  if (real != nullptr && real != report_usage)
    real(block, signed_size, allocated, reserved, device);
}
