// The CUDA runtime's devices and errors.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <tuple>
#include <utility>

#include "preload/virtual_gpu/attributes.hpp"
#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

VIRTUAL_API cudaError_t cudaGetDeviceCount(int* count) {
  *count = Machine().visible_count();
  return *count > 0 ? cudaSuccess : fail(cudaErrorNoDevice);
}

VIRTUAL_API cudaError_t cudaGetDevice(int* device) {
  *device = current_ordinal();
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaSetDevice(int device) {
  if (Machine().visible(device) == nullptr) {
    if (device > 0) tell(Notification::missing_device, "", static_cast<std::uint64_t>(device));
    return fail(cudaErrorInvalidDevice);
  }
  current_ordinal() = device;
  std::ignore = Machine().in_use();
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  const Device* const found = Machine().visible(device);
  if (found == nullptr) return fail(cudaErrorInvalidDevice);
  *value = device_attribute(attr, found->index);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceGetPCIBusId(char* pciBusId, int len, int device) {
  const Device* const found = Machine().visible(device);
  if (found == nullptr) return fail(cudaErrorInvalidDevice);
  std::ignore =
      std::snprintf(pciBusId, static_cast<std::size_t>(len), "0000:%02X:00.0", found->index + 1);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  *canAccessPeer = device != peerDevice ? 1 : 0;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority,
                                                         int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = driver_version;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaGetLastError() {
  return static_cast<cudaError_t>(std::exchange(last_error(), 0));
}

VIRTUAL_API cudaError_t cudaPeekAtLastError() { return static_cast<cudaError_t>(last_error()); }

VIRTUAL_API const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidValue:
      return "invalid argument";
    default:
      return "memgauge's virtual GPU has no stand-in for this call";
  }
}
