#include "probes/request_probe.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <typeinfo>
#include <utility>

#include "model/error_text.hpp"
#include "model/metadata.hpp"
#include "probes/late_attach.hpp"

namespace memgauge::probes {
namespace {

/// Laid out like `c10::DataPtr`, whose bytes can be moved. The destructor, which does nothing, has
/// it returned in the same way.
struct DataPointer {
  void* data = nullptr;
  void* context = nullptr;
  void* deleter = nullptr;
  TorchDevice device;

  ~DataPointer() {}  // NOLINT(modernize-use-equals-default)
};

DataPointer (*real_allocate)(void*, std::size_t) = nullptr;
void* (*real_raw_alloc)(void*, std::size_t) = nullptr;
void* (*real_raw_alloc_with_stream)(void*, std::size_t, void*) = nullptr;
int (*real_malloc)(void**, std::size_t) = nullptr;
int (*real_free)(void*) = nullptr;
int (*real_memory_info)(std::size_t*, std::size_t*) = nullptr;
int (*get_device)(int*) = nullptr;
TorchStream (*current_stream)(std::int8_t) = nullptr;
void* (*raw_stream)(const TorchStream*) = nullptr;

/// What has happened on this thread since its latest request began.
struct Request {
  void* from_driver = nullptr;
  bool is_told = false;
  /// PyTorch asks the driver for this once it has given up.
  std::optional<std::uint64_t> device_free;
};
constinit thread_local Request request;
constinit thread_local std::uint64_t microseconds = 0;
std::atomic<bool> has_uncached_blocks{false};

template <class Call>
int timed(Call call) {
  const auto start = std::chrono::steady_clock::now();
  const int status = call();
  microseconds += static_cast<std::uint64_t>((std::chrono::steady_clock::now() - start) /
                                             std::chrono::microseconds(1));
  return status;
}

int hooked_malloc(void** block, std::size_t size) {
  const int status = timed([=] { return real_malloc(block, size); });
  if (status == 0) request.from_driver = *block;
  return status;
}

int hooked_free(void* block) {
  if (has_uncached_blocks) notify_gpu({}, Returned{address_of(block)});
  return timed([=] { return real_free(block); });
}

int hooked_memory_info(std::size_t* free, std::size_t* total) {
  const int status = real_memory_info(free, total);
  if (status == 0) request.device_free = *free;
  return status;
}

TorchDevice current_device() {
  int index = 0;
  get_device(&index);
  return TorchDevice::cuda(index);
}

[[gnu::cold]] void tell_uncached(void* block, std::size_t size) {
  const TorchDevice device = current_device();
  has_uncached_blocks = true;
  notify(Noted{device, std::string(metadata::estimate_prefix) + "requests",
               "PyTorch's cache is turned off, so each tensor comes straight from the driver"});
  notify_gpu(device, Allocated{.device = device,
                               .uncached = true,
                               .address = address_of(block),
                               .size = size,
                               .requested = size});
}

[[gnu::cold]] void tell_failure(const std::exception& error, std::size_t size) noexcept try {
  const bool is_named = std::string_view(typeid(error).name()).ends_with("OutOfMemoryErrorE");
  if (!is_named && shortage_in({{}, error.what()}) < Shortage::gpu_for_library) return;
  const TorchDevice device = current_device();
  // Without a context there is no stream, and to ask for one might make the context.
  const TorchStream stream = request.device_free ? current_stream(device.index) : TorchStream{};
  notify_gpu(device, RanOut{device, size, request.device_free ? address_of(raw_stream(&stream)) : 0,
                            request.device_free});
} catch (const std::exception&) {
  return;  // The program must get its own error, from which the report can still tell the cause.
}

void* data_of(const DataPointer& block) { return block.data; }
void* data_of(void* block) { return block; }

template <auto& Real, class... Rest>
auto hooked_request(void* self, std::size_t size, Rest... rest) {
  Request& current = request;
  current = {};
  try {
    auto block = Real(self, size, rest...);
    if (current.from_driver != nullptr && !std::exchange(current.is_told, true) &&
        current.from_driver == data_of(block)) [[unlikely]] {
      tell_uncached(current.from_driver, size);
    }
    return block;
  } catch (const std::exception& error) {
    if (!std::exchange(current.is_told, true)) tell_failure(error, size);
    throw;
  }
}

}  // namespace

void attach_request_probe(const CudaAllocator& allocator, const ElfObject& c10_cuda) {
  c10_cuda.redirect("cudaMalloc", hooked_malloc, real_malloc);
  c10_cuda.redirect("cudaFree", hooked_free, real_free);
  c10_cuda.redirect("cudaMemGetInfo", hooked_memory_info, real_memory_info);
  get_device = c10_cuda.resolve<int(int*)>("cudaGetDevice");
  current_stream =
      c10_cuda.resolve<TorchStream(std::int8_t)>("_ZN3c104cuda20getCurrentCUDAStreamEa");
  raw_stream = c10_cuda.resolve<void*(const TorchStream*)>(raw_stream_symbol);
  if (get_device == nullptr || current_stream == nullptr || raw_stream == nullptr) return;
  allocator.redirect({"8allocateEm"}, hooked_request<real_allocate>, real_allocate);
  allocator.redirect({"9raw_allocEm"}, hooked_request<real_raw_alloc>, real_raw_alloc);
  allocator.redirect({"21raw_alloc_with_streamEmP11CUstream_st"},
                     hooked_request<real_raw_alloc_with_stream, void*>, real_raw_alloc_with_stream);
}

void note_traced() { request.is_told = true; }

std::uint64_t take_driver_microseconds() { return std::exchange(microseconds, 0); }

}  // namespace memgauge::probes
