// The CUDA driver: devices, contexts, and the mapping calls behind expandable segments.
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <string>

#include "preload/virtual_gpu/attributes.hpp"
#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

constinit thread_local int ordinal_before_push = 0;

CUcontext context_of(int ordinal) {
  return handle_from<CUcontext>(static_cast<std::uint64_t>(ordinal) + 1);
}

template <class Use>
CUresult with_device(CUdevice ordinal, Use use) {
  const Machine machine;
  Device* const device = machine.visible(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  use(*device);
  return CUDA_SUCCESS;
}

/// PyTorch insists on finding functions that it may never call.
void* entry_point(const std::string& name) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  for (const char* version : {"_v2", ""}) {
    if (void* const function = ::dlsym(library, (name + version).c_str())) return function;
  }
  return missing_driver_call(name.c_str());
}

}  // namespace

VIRTUAL_API int cudaGetDriverEntryPoint(const char* symbol, void** function,
                                        std::uint64_t /*flags*/, int* status) {
  *function = entry_point(symbol);
  if (status != nullptr) *status = 0;
  return 0;
}

VIRTUAL_API int cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                                 unsigned /*version*/, std::uint64_t flags,
                                                 int* status) {
  return cudaGetDriverEntryPoint(symbol, function, flags, status);
}

VIRTUAL_API CUresult cuGetErrorString(CUresult error, const char** pStr) {
  *pStr = error == CUDA_ERROR_OUT_OF_MEMORY
              ? "out of memory"
              : "memgauge's virtual GPU has no stand-in for this call";
  return CUDA_SUCCESS;
}

/// NVIDIA's own libraries call this without checking that it exists.
VIRTUAL_API CUresult cuGetExportTable(const void** ppExportTable, const CUuuid* /*id*/) {
  *ppExportTable = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

// For kernels that are compiled at run time, by Triton or by PyTorch itself.
VIRTUAL_API CUresult cuModuleLoad(CUmodule* module, const char* /*fname*/) {
  return cuModuleLoadData(module, nullptr);
}

VIRTUAL_API CUresult cuLaunchKernelEx(const CUlaunchConfig* /*config*/, CUfunction /*f*/,
                                      void** kernelParams, void** /*extra*/) {
  tell({Access::driver_launch, nullptr, static_cast<const void*>(kernelParams)});
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuLaunchKernel(CUfunction f, unsigned /*gridDimX*/, unsigned /*gridDimY*/,
                                    unsigned /*gridDimZ*/, unsigned /*blockDimX*/,
                                    unsigned /*blockDimY*/, unsigned /*blockDimZ*/,
                                    unsigned /*sharedMemBytes*/, CUstream /*hStream*/,
                                    void** kernelParams, void** extra) {
  return cuLaunchKernelEx(nullptr, f, kernelParams, extra);
}

VIRTUAL_API CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned /*gridDimX*/,
                                               unsigned /*gridDimY*/, unsigned /*gridDimZ*/,
                                               unsigned /*blockDimX*/, unsigned /*blockDimY*/,
                                               unsigned /*blockDimZ*/, unsigned /*sharedMemBytes*/,
                                               CUstream /*hStream*/, void** kernelParams) {
  return cuLaunchKernelEx(nullptr, f, kernelParams, nullptr);
}

VIRTUAL_API CUresult cuFuncGetAttribute(int* pi, CUfunction_attribute attrib,
                                        CUfunction /*hfunc*/) {
  *pi = attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  if (attrib == CU_FUNC_ATTRIBUTE_NUM_REGS) *pi = 32;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuOccupancyMaxActiveClusters(int* numClusters, CUfunction /*func*/,
                                                  const CUlaunchConfig* /*config*/) {
  *numClusters = 1;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuCtxGetLimit(std::size_t* pvalue, CUlimit /*limit*/) {
  *pvalue = std::size_t{1} << 20U;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute,
                                           CUdeviceptr ptr) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<CUdeviceptr*>(data) = ptr;
  return CUDA_SUCCESS;
}

VIRTUAL_API int cudaStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status);

VIRTUAL_API CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return static_cast<CUresult>(cudaStreamIsCapturing(hStream, captureStatus));
}

VIRTUAL_API CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  *module = handle_from<CUmodule>(1);
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule /*module*/,
                                         const char* /*name*/) {
  *hfunc = handle_from<CUfunction>(1);
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = driver_version;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuDeviceGetCount(int* count) {
  const Machine machine;
  // Like the real driver before `cuInit`, which must leave CUDA_VISIBLE_DEVICES open to change.
  if (!machine->visible) return CUDA_ERROR_NOT_INITIALIZED;
  *count = machine.visible_count();
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuInit(unsigned /*flags*/) {
  return Machine().visible_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

VIRTUAL_API CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  if (!Machine()->visible) return CUDA_ERROR_NOT_INITIALIZED;
  return with_device(ordinal, [=](Device& /*found*/) { *device = ordinal; });
}

VIRTUAL_API CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return with_device(dev, [=](Device& /*found*/) {
    name[settings().name.copy(name, static_cast<std::size_t>(len - 1))] = '\0';
  });
}

VIRTUAL_API CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice dev) {
  return with_device(
      dev, [=](Device& found) { std::memcpy(uuid->bytes, found.uuid().data(), sizeof *uuid); });
}

VIRTUAL_API CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice dev) {
  return with_device(dev, [=](Device& /*found*/) { *bytes = settings().total; });
}

VIRTUAL_API CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return with_device(dev, [=](Device& found) { *pi = device_attribute(attrib, found.index); });
}

VIRTUAL_API CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags, int* active) {
  *flags = 0;
  return with_device(dev, [=](Device& found) { *active = found.has_context ? 1 : 0; });
}

VIRTUAL_API CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  *pctx = context_of(dev);
  return with_device(dev, [](Device& found) { found.has_context = true; });
}

VIRTUAL_API CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = nullptr;
  with_device(current_ordinal(), [=](Device& found) {
    if (found.has_context) *pctx = context_of(current_ordinal());
  });
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuCtxSetCurrent(CUcontext ctx) {
  if (ctx != nullptr) current_ordinal() = static_cast<int>(address_of(ctx)) - 1;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuCtxGetDevice(CUdevice* device) {
  *device = current_ordinal();
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuCtxPushCurrent(CUcontext ctx) {
  ordinal_before_push = current_ordinal();
  return cuCtxSetCurrent(ctx);
}

VIRTUAL_API CUresult cuCtxPopCurrent(CUcontext* pctx) {
  if (pctx != nullptr) *pctx = context_of(current_ordinal());
  current_ordinal() = ordinal_before_push;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = settings().total;
  return with_device(current_ordinal(), [=](Device& found) { *free = found.free(); });
}

VIRTUAL_API CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                                   const CUmemAllocationProp* /*prop*/,
                                                   CUmemAllocationGranularity_flags /*option*/) {
  *granularity = page_size;
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuMemAddressReserve(CUdeviceptr* ptr, std::size_t size,
                                         std::size_t /*alignment*/, CUdeviceptr /*addr*/,
                                         unsigned long long /*flags*/) {
  *ptr = Machine().in_use().addresses.take(size).value_or(0);
  return *ptr != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

VIRTUAL_API CUresult cuMemAddressFree(CUdeviceptr ptr, std::size_t /*size*/) {
  const Machine machine;
  for (Device& device : machine->devices) device.addresses.give_back(ptr);
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                                 const CUmemAllocationProp* prop, unsigned long long /*flags*/) {
  const Machine machine;
  Device* const device = machine.visible(prop->location.id);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  if (!device->charge(size)) return CUDA_ERROR_OUT_OF_MEMORY;
  static std::uint64_t last_handle = 0;  // Far below any address, so both share one table.
  *handle = ++last_handle;
  machine->allocations[*handle] = {device, size};
  return CUDA_SUCCESS;
}

VIRTUAL_API CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const Machine machine;
  const auto found = machine->allocations.extract(handle);
  if (found.empty()) return CUDA_ERROR_INVALID_VALUE;
  found.mapped().device->charged -= found.mapped().size;
  return CUDA_SUCCESS;
}
