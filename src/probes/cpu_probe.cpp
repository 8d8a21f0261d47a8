#include "probes/cpu_probe.hpp"

#include <exception>

#include "probes/elf_object.hpp"
#include "probes/report_call.hpp"

namespace memgauge::probes {
namespace {

void* (*real_alloc)(std::size_t) = nullptr;
void (*real_free)(void*) = nullptr;
ReportUsage* real_report = nullptr;
constinit thread_local int own_tensor_scopes = 0;

void* hooked_alloc(std::size_t size) {
  if (own_tensor_scopes > 0) return real_alloc(size);
  void* block = nullptr;
  try {
    block = real_alloc(size);
  } catch (const std::exception&) {
    notify(RanOut{{}, size, 0, std::nullopt});
    throw;
  }
  if (block != nullptr) {
    notify(Allocated{.address = address_of(block), .size = size, .requested = size});
  }
  return block;
}

void hooked_free(void* block) {
  // First, because another thread may get the address as soon as it is free.
  if (block != nullptr) notify(Freed{.address = address_of(block)});
  real_free(block);
}

void hooked_report(void* block, std::int64_t signed_size, std::size_t allocated,
                   std::size_t reserved, TorchDevice device) {
  if (device.type == TorchDevice::cpu_type && signed_size > 0) {
    const auto size = static_cast<std::uint64_t>(signed_size);
    notify(
        Allocated{.shared = true, .address = address_of(block), .size = size, .requested = size});
  } else if (device.type == TorchDevice::cpu_type) {
    notify(Freed{.address = address_of(block)});
  }
  real_report(block, signed_size, allocated, reserved, device);
}

bool redirect_allocation(const std::optional<ElfObject>& library) {
  // Frees first: a block that is counted must not be freed unseen.
  return library && library->redirect("_ZN3c108free_cpuEPv", hooked_free, real_free) &&
         library->redirect("_ZN3c109alloc_cpuEm", hooked_alloc, real_alloc);
}

}  // namespace

OwnCpuTensors::OwnCpuTensors() { ++own_tensor_scopes; }
OwnCpuTensors::~OwnCpuTensors() { --own_tensor_scopes; }

bool attach_cpu_probe() {
  if (!redirect_allocation(ElfObject::named("libc10.so"))) return false;
  redirect_allocation(ElfObject::named("libtorch_cpu.so"));
  return true;
}

bool attach_shared_probe() {
  // Not libc10's slot: while the profiler runs, that repeats what `alloc_cpu` has told us.
  const auto library = ElfObject::named("libtorch_cpu.so");
  return library && library->redirect(report_usage_symbol, hooked_report, real_report);
}

}  // namespace memgauge::probes
