#include "probes/cuda_calls_probe.hpp"

#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <string>

#include "model/metadata.hpp"
#include "model/text.hpp"
#include "probes/gpu_block_probe.hpp"
#include "probes/late_attach.hpp"
#include "probes/request_probe.hpp"

namespace memgauge::probes {
namespace {

/// The start of `c10::DataPtr`, and of either ABI's `std::string`.
struct StartsWithPointer {
  const char* data = nullptr;
};

const CudaAllocator* hooked_allocator = nullptr;
void (*start_callback)(const CudaAllocator&) = nullptr;
void* (*raw_stream)(const TorchStream*) = nullptr;

void (*real_init)(void*, int) = nullptr;
void (*real_empty_cache)(void*) = nullptr;
void (*real_empty_pool_cache)(void*, PoolId) = nullptr;
void (*real_record_stream)(void*, const StartsWithPointer&, TorchStream) = nullptr;
void (*real_begin_pool)(void*, std::int8_t, PoolId, void*) = nullptr;
void (*real_end_pool)(void*, std::int8_t, PoolId) = nullptr;
void (*real_release_pool)(void*, std::int8_t, PoolId) = nullptr;
void (*real_set_fraction)(void*, double, std::int8_t) = nullptr;
void (*real_set_settings)(const StartsWithPointer&) = nullptr;
void (*real_parse_settings)(void*, const StartsWithPointer&) = nullptr;

/// As the settings had it. PyTorch applies it once, as it starts.
double configured_fraction = 1;

void note_fraction(int device, double fraction) {
  std::array<char, 32> digits{};
  const char* const end = std::to_chars(digits.begin(), digits.end(), fraction).ptr;
  notify(Noted{TorchDevice::cuda(device), metadata::memory_fraction, {digits.data(), end}});
}

void note_settings(const char* settings) {
  for (const std::string_view setting : split(settings, ',')) {
    const std::size_t colon = setting.find(':');
    if (trimmed(setting.substr(0, colon)) != "per_process_memory_fraction") continue;
    configured_fraction = parse_number<double>(trimmed(setting.substr(colon + 1))).value_or(1);
  }
  notify(Noted{std::nullopt, metadata::allocator_settings, settings});
}

bool settings_were_set = false;

/// PyTorch reads the first of these that is set, when it first needs its settings.
void note_settings_from_environment() {
  if (settings_were_set) return;
  for (const char* name : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
    if (const char* const settings = std::getenv(name)) {
      note_settings(settings);
      return;
    }
  }
  note_settings("");
}

void hooked_init(void* self, int device_count) {
  real_init(self, device_count);
  if (start_callback != nullptr) start_callback(*hooked_allocator);
  note_settings_from_environment();
  for (int device = 0; configured_fraction < 1 && device < device_count; ++device) {
    note_fraction(device, configured_fraction);
  }
  notify(GpuStarted{});
}

template <class Call>
void time_release(PoolId pool, Call call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  const auto took = std::chrono::steady_clock::now() - start;
  take_driver_microseconds();  // Already part of `took`.
  notify(CacheEmptied{static_cast<std::uint64_t>(took / std::chrono::microseconds(1)), pool});
}

void hooked_empty_cache(void* self) {
  time_release({}, [=] { real_empty_cache(self); });
}

void hooked_empty_pool_cache(void* self, PoolId pool) {
  time_release(pool, [=] { real_empty_pool_cache(self, pool); });
}

void hooked_record_stream(void* self, const StartsWithPointer& block, TorchStream stream) {
  real_record_stream(self, block, stream);
  notify_gpu(stream.device,
             UsedOnStream{stream.device, address_of(block.data), address_of(raw_stream(&stream))});
}

void note_pool(std::int8_t index, event::PoolAction action, PoolId pool) {
  remember_pool(pool);
  // `emptyCache` and the trace gained their pool ids at about the same time.
  if (real_empty_pool_cache == nullptr) {
    notify(Noted{TorchDevice::cuda(index), std::string(metadata::estimate_prefix) + "pools",
                 "this PyTorch does not say which blocks belong to a private pool"});
  }
  notify(PoolChanged{TorchDevice::cuda(index), action, pool});
}

void hooked_begin_pool(void* self, std::int8_t device, PoolId pool, void* filter) {
  real_begin_pool(self, device, pool, filter);
  note_pool(device, event::PoolAction::begin, pool);
}

void hooked_end_pool(void* self, std::int8_t device, PoolId pool) {
  real_end_pool(self, device, pool);
  note_pool(device, event::PoolAction::end, pool);
}

void hooked_release_pool(void* self, std::int8_t device, PoolId pool) {
  real_release_pool(self, device, pool);
  note_pool(device, event::PoolAction::release, pool);
}

void hooked_set_fraction(void* self, double fraction, std::int8_t device) {
  real_set_fraction(self, fraction, device);
  note_fraction(device, fraction);
}

void hooked_set_settings(const StartsWithPointer& settings) {
  real_set_settings(settings);
  settings_were_set = true;
  note_settings(settings.data);
}

void hooked_parse_settings(void* self, const StartsWithPointer& settings) {
  real_parse_settings(self, settings);
  settings_were_set = true;
  note_settings(settings.data);
}

bool redirect_settings() {
  const auto python = ElfObject::named("libtorch_python.so");
  const std::string setter = "_ZN3c104cuda20CUDACachingAllocator20setAllocatorSettingsERK";
  const std::string parser = "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig9parseArgsERK";
  const std::string string = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  return !python || python->redirect(parser + string, hooked_parse_settings, real_parse_settings) ||
         python->redirect(setter + string, hooked_set_settings, real_set_settings) ||
         python->redirect(setter + "Ss", hooked_set_settings, real_set_settings);
}

void note_if_missing(bool hooked, const std::string& calls) {
  if (hooked) return;
  notify(Noted{std::nullopt, std::string(metadata::unknown_prefix) + calls,
               "this build of PyTorch lacks the symbol that memgauge hooks for it"});
}

}  // namespace

bool attach_cuda_calls_probe(const CudaAllocator& allocator, const ElfObject& c10_cuda,
                             void (*on_start)(const CudaAllocator&)) {
  hooked_allocator = new CudaAllocator(allocator);
  start_callback = on_start;
  if (!allocator.redirect({"4initEi"}, hooked_init, real_init)) return false;

  note_if_missing(allocator.redirect({"10emptyCacheESt4pairIyyE"}, hooked_empty_pool_cache,
                                     real_empty_pool_cache) ||
                      allocator.redirect({"10emptyCacheEv"}, hooked_empty_cache, real_empty_cache),
                  "cache_releases");
  raw_stream = c10_cuda.resolve<void*(const TorchStream*)>(raw_stream_symbol);
  note_if_missing(raw_stream != nullptr &&
                      allocator.redirect({"12recordStreamERKN3c107DataPtrENS3_4cuda10CUDAStreamE"},
                                         hooked_record_stream, real_record_stream),
                  "record_stream");
  note_if_missing(
      allocator.redirect({"19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE"},
                         hooked_begin_pool, real_begin_pool) &&
          allocator.redirect({"17endAllocateToPoolEaSt4pairIyyE"}, hooked_end_pool,
                             real_end_pool) &&
          allocator.redirect({"11releasePoolEaSt4pairIyyE"}, hooked_release_pool,
                             real_release_pool),
      "private_pools");
  note_if_missing(
      allocator.redirect({"17setMemoryFractionEda"}, hooked_set_fraction, real_set_fraction),
      "memory_fraction");
  note_if_missing(redirect_settings(), "allocator_settings");
  return true;
}

}  // namespace memgauge::probes
