// The CUDA runtime's device memory, its pool, and managed and pinned memory.
#include <cuda_runtime_api.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <tuple>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

constexpr std::uint64_t pool_growth = std::uint64_t{32} << 20U;

bool charge_pool(Device& device, std::uint64_t size) {
  MemoryPool& pool = device.pool;
  const std::uint64_t wanted = std::max(pool.reserved, round_up(pool.used + size, pool_growth));
  if (!device.charge(wanted - pool.reserved)) return false;
  pool.reserved = wanted;
  pool.used += size;
  pool.highest_used = std::max(pool.highest_used, pool.used);
  pool.highest_reserved = std::max(pool.highest_reserved, pool.reserved);
  return true;
}

cudaError_t allocate(void** pointer, std::uint64_t size, bool pooled) {
  *pointer = nullptr;
  const Machine machine;
  Device& device = machine.in_use();
  if (size == 0) return cudaSuccess;
  const auto address = device.addresses.take(size);
  if (!address) return fail(cudaErrorMemoryAllocation);
  if (!(pooled ? charge_pool(device, size) : device.charge(size))) {
    device.addresses.give_back(*address);
    return fail(cudaErrorMemoryAllocation);
  }
  machine->allocations[*address] = {&device, size, pooled};
  *pointer = handle_from<void*>(*address);
  return cudaSuccess;
}

/// Its size, or nothing if it was not allocated.
std::optional<std::uint64_t> release(void* pointer) {
  const Machine machine;
  std::ignore = machine.in_use();  // As on a real GPU, even if the block is another device's.
  if (pointer == nullptr) return 0;
  const auto found = machine->allocations.extract(address_of(pointer));
  if (found.empty()) return std::nullopt;
  const auto [device, size, pooled] = found.mapped();
  (pooled ? device->pool.used : device->charged) -= size;
  device->addresses.give_back(found.key());
  machine->contents.clear(found.key(), size);
  return size;
}

bool contains(const std::map<std::uint64_t, std::uint64_t>& ranges, std::uint64_t address) {
  const auto after = ranges.upper_bound(address);
  return after != ranges.begin() && address - std::prev(after)->first < std::prev(after)->second;
}

Device* device_of(const Machine& machine, cudaMemPool_t pool) {
  return machine.visible(static_cast<int>(address_of(pool)) - 1);
}

std::uint64_t* pool_attribute(MemoryPool& pool, cudaMemPoolAttr attribute) {
  switch (attribute) {
    case cudaMemPoolAttrReservedMemCurrent:
      return &pool.reserved;
    case cudaMemPoolAttrReservedMemHigh:
      return &pool.highest_reserved;
    case cudaMemPoolAttrUsedMemCurrent:
      return &pool.used;
    case cudaMemPoolAttrUsedMemHigh:
      return &pool.highest_used;
    default:
      return nullptr;
  }
}

}  // namespace

VIRTUAL_API cudaError_t cudaMalloc(void** devPtr, std::size_t size) {
  return allocate(devPtr, size, false);
}

VIRTUAL_API cudaError_t cudaMallocAsync(void** devPtr, std::size_t size, cudaStream_t /*stream*/) {
  return allocate(devPtr, size, true);
}

/// The driver moves its pages to the host when the GPU is full, so it takes no room from others.
VIRTUAL_API cudaError_t cudaMallocManaged(void** devPtr, std::size_t size, unsigned /*flags*/) {
  size = std::max<std::size_t>(size, 1);
  *devPtr = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*devPtr == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  std::uint64_t total = 0;
  {
    const Machine machine;
    machine->managed[address_of(*devPtr)] = size;
    for (const auto& [address, length] : machine->managed) total += length;
  }
  tell_estimate("managed", total);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaFree(void* devPtr) {
  if (const auto found = Machine()->managed.extract(address_of(devPtr)); !found.empty()) {
    ::munmap(devPtr, found.mapped());
    return cudaSuccess;
  }
  const auto size = release(devPtr);
  if (!size) return fail(cudaErrorInvalidValue);
  tell({Access::free, devPtr, nullptr, *size});
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t /*stream*/) {
  return cudaFree(devPtr);
}

VIRTUAL_API cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* devPtr) {
  const Machine machine;
  const auto found = machine->allocations.find(address_of(devPtr));
  if (found == machine->allocations.end()) return fail(cudaErrorInvalidValue);
  // PyTorch takes equal handles for the same block.
  const std::array<std::uint64_t, 3> words{found->second.size, found->first,
                                           static_cast<std::uint64_t>(::getpid())};
  *handle = {};
  std::memcpy(handle, words.data(), sizeof words);
  return cudaSuccess;
}

/// The other process pays for the block, and its contents do not come along.
VIRTUAL_API cudaError_t cudaIpcOpenMemHandle(void** devPtr, cudaIpcMemHandle_t handle,
                                             unsigned /*flags*/) {
  std::uint64_t size = 0;
  std::memcpy(&size, &handle, sizeof size);
  *devPtr = handle_from<void*>(Machine().in_use().addresses.take(size).value_or(0));
  return *devPtr != nullptr ? cudaSuccess : fail(cudaErrorMemoryAllocation);
}

VIRTUAL_API cudaError_t cudaGetSymbolAddress(void** devPtr, const void* /*symbol*/) {
  *devPtr = handle_from<void*>(first_device_address);  // Blocks are taken from the other end.
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = Machine().in_use().free();
  *total = settings().total;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  *memPool = handle_from<cudaMemPool_t>(static_cast<std::uint64_t>(device) + 1);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr,
                                                void* value) {
  const Machine machine;
  Device* const device = device_of(machine, memPool);
  const std::uint64_t* const found =
      device != nullptr ? pool_attribute(device->pool, attr) : nullptr;
  if (found == nullptr) return fail(cudaErrorInvalidValue);
  *static_cast<std::uint64_t*>(value) = *found;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr,
                                                void* /*value*/) {
  const Machine machine;
  Device* const device = device_of(machine, memPool);
  if (device == nullptr) return fail(cudaErrorInvalidValue);
  MemoryPool& pool = device->pool;
  if (attr == cudaMemPoolAttrReservedMemHigh) pool.highest_reserved = pool.reserved;
  if (attr == cudaMemPoolAttrUsedMemHigh) pool.highest_used = pool.used;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, std::size_t minBytesToKeep) {
  const Machine machine;
  Device* const device = device_of(machine, memPool);
  if (device == nullptr) return fail(cudaErrorInvalidValue);
  MemoryPool& pool = device->pool;
  const std::uint64_t kept =
      std::min(pool.reserved, round_up(std::max(pool.used, minBytesToKeep), pool_growth));
  device->charged -= pool.reserved - kept;
  pool.reserved = kept;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceGetGraphMemAttribute(int /*device*/,
                                                       cudaGraphMemAttributeType /*attr*/,
                                                       void* value) {
  *static_cast<std::uint64_t*>(value) = 0;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaHostRegister(void* ptr, std::size_t size, unsigned /*flags*/) {
  Machine()->pinned[address_of(ptr)] = size;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaHostUnregister(void* ptr) {
  return Machine()->pinned.erase(address_of(ptr)) > 0 ? cudaSuccess : fail(cudaErrorInvalidValue);
}

VIRTUAL_API cudaError_t cudaHostAlloc(void** pHost, std::size_t size, unsigned flags) {
  size = std::max<std::size_t>(size, 1);
  *pHost = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*pHost == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  std::ignore = Machine().in_use();
  return cudaHostRegister(*pHost, size, flags);
}

VIRTUAL_API cudaError_t cudaMallocHost(void** ptr, std::size_t size) {
  return cudaHostAlloc(ptr, size, 0);
}

VIRTUAL_API cudaError_t cudaFreeHost(void* ptr) {
  const auto found = Machine()->pinned.extract(address_of(ptr));
  if (!found.empty()) ::munmap(ptr, found.mapped());
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned /*flags*/) {
  *pDevice = pHost;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                                 const void* ptr) {
  const Machine machine;
  const std::uint64_t address = address_of(ptr);
  const auto ordinal = machine.ordinal_at(address);
  cudaMemoryType host_type = cudaMemoryTypeUnregistered;
  if (contains(machine->pinned, address)) host_type = cudaMemoryTypeHost;
  if (contains(machine->managed, address)) host_type = cudaMemoryTypeManaged;
  const bool pinned = host_type != cudaMemoryTypeUnregistered;
  attributes->type = ordinal ? cudaMemoryTypeDevice : host_type;
  attributes->device = ordinal.value_or(pinned ? 0 : cudaInvalidDeviceId);
  attributes->devicePointer = handle_from<void*>(ordinal || pinned ? address : 0);
  attributes->hostPointer = handle_from<void*>(ordinal ? 0 : address);
  return cudaSuccess;
}
