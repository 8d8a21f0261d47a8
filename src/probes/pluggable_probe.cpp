#include "probes/pluggable_probe.hpp"

#include <atomic>
#include <functional>
#include <memory>

#include "model/metadata.hpp"
#include "probes/cuda_allocator.hpp"
#include "probes/late_attach.hpp"

namespace memgauge::probes {
namespace {

using Allocate = std::function<void*(std::size_t, int, void*)>;
using Free = std::function<void(void*, std::size_t, int, void*)>;

std::shared_ptr<void> (*real_create)(Allocate, Free) = nullptr;
void* const* allocator_in_use = nullptr;

struct Pluggable {
  const void* object = nullptr;
  std::atomic<bool> has_begun{false};

  /// Otherwise it serves a `MemPool`, whose segments the tracer sees.
  [[nodiscard]] bool is_in_use() const { return object == *allocator_in_use; }
};

void tell_request(Pluggable& pluggable, void* block, std::size_t size, TorchDevice device,
                  void* stream) {
  if (size == 0 || !pluggable.is_in_use()) return;
  if (!pluggable.has_begun.exchange(true)) notify(GpuStarted{});
  notify(Noted{device, std::string(metadata::estimate_prefix) + "requests",
               "a pluggable allocator does not show its pool, so reserved is taken as allocated"});
  if (block == nullptr) return notify_gpu(device, RanOut{device, size, address_of(stream), {}});
  notify_gpu(device, Allocated{.device = device,
                               .uncached = true,
                               .address = address_of(block),
                               .size = size,
                               .requested = size,
                               .stream = address_of(stream)});
}

/// The two functions are wrapped, since PyTorch's ways of calling them differ between versions.
std::shared_ptr<void> hooked_create(Allocate allocate, Free free) {
  const auto pluggable = std::make_shared<Pluggable>();
  std::shared_ptr<void> created = real_create(
      [pluggable, allocate = std::move(allocate)](std::size_t size, int index, void* stream) {
        void* block = nullptr;
        try {
          block = allocate(size, index, stream);
        } catch (const std::bad_alloc&) {
          tell_request(*pluggable, nullptr, size, TorchDevice::cuda(index), stream);
          throw;
        }
        tell_request(*pluggable, block, size, TorchDevice::cuda(index), stream);
        return block;
      },
      [pluggable, free = std::move(free)](void* block, std::size_t size, int index, void* stream) {
        if (pluggable->is_in_use()) notify_gpu({}, Returned{address_of(block)});
        free(block, size, index, stream);
      });
  pluggable->object = created.get();
  return created;
}

}  // namespace

void attach_pluggable_probe([[maybe_unused]] const ElfObject& c10_cuda) {
#ifdef __GLIBCXX__  // PyTorch takes libstdc++'s std::function.
  const auto python = ElfObject::named("libtorch_python.so");
  allocator_in_use = c10_cuda.resolve<void*>(allocator_symbol);
  if (!python || allocator_in_use == nullptr) return;
  python->redirect(
      "_ZN5torch4cuda22CUDAPluggableAllocator21createCustomAllocatorESt8functionIFPvmiP11CUstream_"
      "stEES2_IFvS3_miS5_EE",
      hooked_create, real_create);
#endif
}

}  // namespace memgauge::probes
