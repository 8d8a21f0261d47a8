#include "probes/virtual_gpu_probe.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "model/ids.hpp"
#include "probes/elf_object.hpp"

namespace memgauge::probes {
namespace {

VirtualListener current_listener = nullptr;

std::array<const char*, 768> missing_names{};

template <std::size_t Slot>
int stop_by_name() {
  current_listener(VirtualGpuEvent::missing_call, missing_names[Slot], 0);
  return 1;
}

template <std::size_t... Slots>
constexpr auto make_stops(std::index_sequence<Slots...> /*slots*/) {
  return std::array<int (*)(), sizeof...(Slots)>{stop_by_name<Slots>...};
}

bool needs_gpu(std::string_view symbol) {
  constexpr std::array libraries{"cuda",     "cublas",   "cudnn", "cufft",
                                 "cusolver", "cusparse", "cudss", "nccl"};
  // The real libraries do these on the host alone.
  constexpr std::array harmless{"Error",
                                "String",
                                "Version",
                                "GetProperty",
                                "Descriptor",
                                "cublasLtMatmulDesc",
                                "cublasLtMatrixLayout",
                                "cublasLtGroupedMatrixLayout",
                                "cublasLtMatmulPreference"};
  return std::ranges::any_of(libraries,
                             [symbol](const char* name) { return symbol.starts_with(name); }) &&
         std::ranges::none_of(harmless, [symbol](const char* part) {
           return symbol.find(part) != std::string_view::npos;
         });
}

/// The real library would be handed a made-up handle, and might crash or answer anything.
void redirect_missing_calls(const ElfObject& stand_ins) {
  static constexpr auto stops = make_stops(std::make_index_sequence<missing_names.size()>());
  std::size_t used = 0;
  for (const char* name : {"libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"}) {
    const auto library = ElfObject::named(name);
    if (!library) continue;
    library->for_each_call([&](const char* symbol, void** slot) {
      if (!needs_gpu(symbol) || !stand_ins.definition(symbol).empty() || used == stops.size())
        return;
      missing_names[used] = symbol;
      library->overwrite(slot, reinterpret_cast<void*>(stops[used++]));
    });
  }
}

/// Beyond any address of the host's, and within those of the virtual GPU's devices.
bool is_on_virtual_gpu(std::uint64_t address) { return address >> 48U != 0 && address >> 54U == 0; }

std::uint64_t top_of_stack() {
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return 0;
  void* bottom = nullptr;
  std::size_t size = 0;
  ::pthread_attr_getstack(&attributes, &bottom, &size);
  ::pthread_attr_destroy(&attributes);
  return address_of(bottom) + size;
}

std::uint64_t word_at(std::uint64_t address) {
  std::uint64_t word = 0;
  std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
  return word;
}

}  // namespace

void attach_virtual_gpu_probe(VirtualListener listener) {
  void* const listen = ::dlsym(RTLD_DEFAULT, "memgauge_virtual_listen");
  const auto stand_ins = listen == nullptr ? std::nullopt : ElfObject::containing(listen);
  if (!stand_ins) return;
  current_listener = listener;
  reinterpret_cast<void (*)(VirtualListener)>(listen)(listener);
  redirect_missing_calls(*stand_ins);
}

bool watch_virtual_memory(void (*watcher)(const MemoryAccess&)) {
  void* const watch = ::dlsym(RTLD_DEFAULT, "memgauge_virtual_watch");
  if (watch != nullptr) reinterpret_cast<void (*)(decltype(watcher))>(watch)(watcher);
  return watch != nullptr;
}

std::vector<std::uint64_t> addresses_in(const MemoryAccess& launch) {
  constexpr std::uint64_t word = sizeof(std::uint64_t);
  constexpr std::uint64_t smallest_page = 4096;
  // Triton passes only numbers and pointers. Compiled kernels may take a struct.
  const std::uint64_t widest = launch.kind == MemoryAccess::Kind::launch ? 512 : word;
  thread_local const std::uint64_t top = top_of_stack();
  const auto is_on_stack = [&launch](std::uint64_t address) {
    return address > address_of(&launch) && address + word <= top;
  };
  std::vector<std::uint64_t> arguments;
  for (std::uint64_t at = address_of(launch.from); at != 0 && is_on_stack(word_at(at));) {
    arguments.push_back(word_at(at));
    at += word;
    if (!is_on_stack(at) && at % smallest_page == 0) break;  // The next page may not be mapped.
  }
  std::ranges::sort(arguments);
  std::vector<std::uint64_t> addresses;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::uint64_t next = i + 1 < arguments.size() ? arguments[i + 1] : top;
    for (std::uint64_t at = arguments[i]; at + word <= std::min(next, arguments[i] + widest);
         at += word) {
      if (is_on_virtual_gpu(word_at(at))) addresses.push_back(word_at(at));
    }
  }
  return addresses;
}

bool hide_dispatch_mode() {
  // Only this library's calls: the dispatcher's Python side asserts that a mode is on.
  const auto library = ElfObject::named("libtorch_cpu.so");
  bool (*real)() = nullptr;
  return library &&
         library->redirect("_ZN3c104impl21dispatch_mode_enabledEv", +[] { return false; }, real);
}

}  // namespace memgauge::probes
