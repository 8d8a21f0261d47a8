// Compiled twice, because CUDA 12 and 13 lay `cudaDeviceProp` out differently. CUDA 12's header
// renames the function to cudaGetDeviceProperties_v2, so both fit in one library.
#include <cuda_runtime_api.h>

#include <cstring>

#include "preload/virtual_gpu/attributes.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

VIRTUAL_API cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  const Machine machine;
  const Device* const found = machine.visible(device);
  if (found == nullptr) return fail(cudaErrorInvalidDevice);
  const auto set = [found]<class Field>(Field& field, cudaDeviceAttr attribute) {
    field = static_cast<Field>(device_attribute(attribute, found->index));
  };
  *prop = {};
  settings().name.copy(prop->name, sizeof prop->name - 1);
  std::memcpy(prop->uuid.bytes, found->uuid().data(), sizeof prop->uuid.bytes);
  prop->totalGlobalMem = settings().total;
  set(prop->major, cudaDevAttrComputeCapabilityMajor);
  set(prop->minor, cudaDevAttrComputeCapabilityMinor);
  set(prop->multiProcessorCount, cudaDevAttrMultiProcessorCount);
  set(prop->warpSize, cudaDevAttrWarpSize);
  set(prop->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  set(prop->maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  set(prop->maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  set(prop->maxThreadsDim[0], cudaDevAttrMaxBlockDimX);
  set(prop->maxThreadsDim[1], cudaDevAttrMaxBlockDimY);
  set(prop->maxThreadsDim[2], cudaDevAttrMaxBlockDimZ);
  set(prop->maxGridSize[0], cudaDevAttrMaxGridDimX);
  set(prop->maxGridSize[1], cudaDevAttrMaxGridDimY);
  set(prop->maxGridSize[2], cudaDevAttrMaxGridDimZ);
  set(prop->sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  set(prop->sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  set(prop->sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  set(prop->reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  set(prop->regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  set(prop->regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  set(prop->totalConstMem, cudaDevAttrTotalConstantMemory);
  set(prop->memPitch, cudaDevAttrMaxPitch);
  set(prop->textureAlignment, cudaDevAttrTextureAlignment);
  set(prop->l2CacheSize, cudaDevAttrL2CacheSize);
  set(prop->memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  set(prop->pciBusID, cudaDevAttrPciBusId);
  set(prop->unifiedAddressing, cudaDevAttrUnifiedAddressing);
  set(prop->concurrentKernels, cudaDevAttrConcurrentKernels);
  set(prop->canMapHostMemory, cudaDevAttrCanMapHostMemory);
  set(prop->cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  set(prop->memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
  return cudaSuccess;
}
