#include "probes/virtual_gpu_probe.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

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

}  // namespace

void attach_virtual_gpu_probe(VirtualListener listener) {
  void* const listen = ::dlsym(RTLD_DEFAULT, "memgauge_virtual_listen");
  const auto stand_ins = listen == nullptr ? std::nullopt : ElfObject::containing(listen);
  if (!stand_ins) return;
  current_listener = listener;
  reinterpret_cast<void (*)(VirtualListener)>(listen)(listener);
  redirect_missing_calls(*stand_ins);
}

std::vector<std::string> running_operators() {
  constexpr std::string_view prefix = "_ZN2at4_ops";
  std::array<void*, 64> frames{};
  const int count = ::backtrace(frames.data(), frames.size());
  std::vector<std::string> names;
  for (void* const frame : std::span(frames.data(), static_cast<std::size_t>(count))) {
    Dl_info found{};
    if (::dladdr(frame, &found) == 0 || found.dli_sname == nullptr) continue;
    const std::string_view symbol = found.dli_sname;
    if (!symbol.starts_with(prefix)) continue;
    std::size_t length = 0;
    const char* const name =
        std::from_chars(found.dli_sname + prefix.size(), found.dli_sname + symbol.size(), length)
            .ptr;
    names.emplace_back(std::string_view(name).substr(0, length));
  }
  return names;
}

}  // namespace memgauge::probes
