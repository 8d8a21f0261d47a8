// The CUDA runtime's kernels. None is run, but host code sizes its scratch memory by the
// architecture that a kernel was compiled for, and fails on one that its build does not have.
#include <cuda_runtime_api.h>
#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "preload/virtual_gpu/attributes.hpp"
#include "preload/virtual_gpu/fat_binary.hpp"
#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// `__fatBinC_Wrapper_t`, which is in no header of the runtime's.
struct Wrapper {
  int magic;
  int version;
  const std::byte* fat_binary;
};
constexpr int wrapper_magic = 0x466243B1;

struct Module {
  const std::byte* fat_binary;
  std::optional<LoadedImage> image;
};

/// Apart from the machine, which reads its settings on first use: a program may change them
/// between loading PyTorch and starting CUDA.
struct Registry {
  std::mutex mutex;
  /// By the address of each kernel's host function.
  std::unordered_map<const void*, Module*> modules;
};

Registry& registry() {
  static Registry* const only = [] {
    const auto unlock = [] { registry().mutex.unlock(); };
    ::pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *only;
}

LoadedImage image_of(const void* kernel) {
  const int capability = settings().capability();
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().modules.find(kernel);
  if (found == registry().modules.end() || found->second->fat_binary == nullptr)
    return choose_image({}, capability);
  Module& module = *found->second;
  // Read on first use: a library holds hundreds of MiB of them, which would all be paged in.
  if (!module.image) module.image = choose_image(images_in(module.fat_binary), capability);
  return *module.image;
}

/// Goes on where a real GPU would fail: the machine that is rented may have another build.
cudaError_t launch(const void* kernel, void** arguments) {
  tell({Access::launch, nullptr, static_cast<const void*>(arguments)});
  if (!image_of(kernel).is_loadable) tell(Notification::library_guessed, "kernels");
  return cudaSuccess;
}

}  // namespace

// The code that nvcc generates calls these as a library is loaded. All that take a module's handle
// are replaced, since the real runtime must not get one of ours.
// NOLINTBEGIN(bugprone-reserved-identifier): NVIDIA's names.
VIRTUAL_API void* __cudaRegisterFatBinary(const void* wrapped) {
  const auto* const wrapper = static_cast<const Wrapper*>(wrapped);
  return new Module{wrapper->magic == wrapper_magic ? wrapper->fat_binary : nullptr, {}};
}

VIRTUAL_API void __cudaRegisterFunction(void* module, const void* kernel) {
  const std::scoped_lock lock(registry().mutex);
  registry().modules[kernel] = static_cast<Module*>(module);
}

VIRTUAL_API void __cudaUnregisterFatBinary(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterFatBinaryEnd(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterVar(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterHostVar(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterManagedVar(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterTexture(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterSurface(void* /*module*/) {}
VIRTUAL_API void __cudaRegisterUnifiedTable(void* /*module*/) {}
VIRTUAL_API char __cudaInitModule(void* /*module*/) { return 1; }

VIRTUAL_API cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t __cudaLaunchKernel(const void* handle, dim3 /*grid*/, dim3 /*block*/,
                                           void** arguments) {
  return launch(handle, arguments);
}
// NOLINTEND(bugprone-reserved-identifier)

VIRTUAL_API cudaError_t cudaLaunchKernel(const void* func, dim3 /*gridDim*/, dim3 /*blockDim*/,
                                         void** args, std::size_t /*sharedMem*/,
                                         cudaStream_t /*stream*/) {
  return launch(func, args);
}

VIRTUAL_API cudaError_t cudaLaunchCooperativeKernel(const void* func, dim3 /*gridDim*/,
                                                    dim3 /*blockDim*/, void** args,
                                                    std::size_t /*sharedMem*/,
                                                    cudaStream_t /*stream*/) {
  return launch(func, args);
}

VIRTUAL_API cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* /*config*/, const void* func,
                                            void** args) {
  return launch(func, args);
}

VIRTUAL_API cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  const LoadedImage image = image_of(func);
  // Field by field: the caller's struct may be an older and shorter one.
  attr->sharedSizeBytes = attr->constSizeBytes = attr->localSizeBytes = 0;
  attr->maxThreadsPerBlock = 1024;
  attr->numRegs = 32;
  attr->ptxVersion = image.ptx_version;
  attr->binaryVersion = image.binary_version;
  attr->maxDynamicSharedSizeBytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* numBlocks, const void* /*func*/, int blockSize, std::size_t /*dynamicSMemSize*/,
    unsigned /*flags*/) {
  const int threads = device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor, 0);
  *numBlocks = std::min(threads / std::max(blockSize, 1),
                        device_attribute(cudaDevAttrMaxBlocksPerMultiprocessor, 0));
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks,
                                                                      const void* func,
                                                                      int blockSize,
                                                                      std::size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks, func, blockSize,
                                                                dynamicSMemSize, 0);
}
