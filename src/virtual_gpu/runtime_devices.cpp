// The CUDA runtime's devices, errors and kernel queries.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <tuple>
#include <utility>

#include "virtual_gpu/attributes.hpp"
#include "virtual_gpu/machine.hpp"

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
  const Machine machine;
  Device* const found = machine.visible(device);
  if (found == nullptr) return fail(cudaErrorInvalidDevice);
  found->has_context = true;
  current_ordinal() = device;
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

VIRTUAL_API cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  // Field by field: the caller's struct may be an older and shorter one.
  attr->sharedSizeBytes = attr->constSizeBytes = attr->localSizeBytes = 0;
  attr->maxThreadsPerBlock = 1024;
  attr->numRegs = 32;
  attr->ptxVersion = attr->binaryVersion = (settings().major * 10) + settings().minor;
  attr->maxDynamicSharedSizeBytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* numBlocks, const void* /*func*/, int blockSize, std::size_t /*dynamicSMemSize*/,
    unsigned /*flags*/) {
  const int threads = device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor, 0);
  *numBlocks = blockSize > 64 ? threads / blockSize : 32;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks,
                                                                      const void* func,
                                                                      int blockSize,
                                                                      std::size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks, func, blockSize,
                                                                dynamicSMemSize, 0);
}
