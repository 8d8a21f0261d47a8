#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "preload/virtual_gpu/address_space.hpp"
#include "preload/virtual_gpu/contents.hpp"

#define VIRTUAL_API extern "C" __attribute__((visibility("default")))

// The state behind all the stand-in libraries. Each process has GPUs of its own.
namespace memgauge::virtual_gpu {

/// From the MEMGAUGE_VIRTUAL_* variables, which docs/virtual-gpu.md lists.
struct Settings {
  std::string name;
  int count = 1;
  std::uint64_t total = 0;
  std::uint64_t context_bytes = 0;
  std::uint64_t other_processes = 0;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  /// How many times a recorded event says that it is not ready.
  int event_lag = 0;

  /// 86 for compute capability 8.6.
  [[nodiscard]] int capability() const { return (major * 10) + minor; }
};

const Settings& settings();

/// The driver's own pool, behind `cudaMallocAsync`.
struct MemoryPool {
  std::uint64_t used = 0;
  std::uint64_t reserved = 0;
  std::uint64_t highest_used = 0;
  std::uint64_t highest_reserved = 0;
};

struct Device {
  explicit Device(int index) : index(index), addresses(index) {}

  /// By this process, its context included.
  [[nodiscard]] std::uint64_t used() const;
  [[nodiscard]] std::uint64_t free() const;
  /// False if that is more than is free.
  bool charge(std::uint64_t bytes);
  [[nodiscard]] std::array<unsigned char, 16> uuid() const;

  /// As NVML counts, before CUDA_VISIBLE_DEVICES.
  int index;
  AddressSpace addresses;
  bool has_context = false;
  std::uint64_t charged = 0;
  std::uint64_t communicators = 0;
  std::uint64_t most_communicators = 0;
  MemoryPool pool;
};

struct Allocation {
  Device* device = nullptr;
  std::uint64_t size = 0;
  bool pooled = false;
};

/// Everything, for as long as this lives, to the calling thread alone.
class Machine {
 public:
  struct State {
    std::mutex mutex;
    std::vector<Device> devices;
    /// Fixed when CUDA is first used.
    std::optional<std::vector<int>> visible;
    std::map<std::uint64_t, Allocation> allocations;
    std::map<std::uint64_t, std::uint64_t> pinned;
    std::map<std::uint64_t, std::uint64_t> managed;
    std::map<std::string_view, std::uint64_t> estimates;
    Contents contents;
  };

  Machine();

  State* operator->() const { return state_; }

  [[nodiscard]] int visible_count() const;
  /// By CUDA's number. Null if there is none.
  [[nodiscard]] Device* visible(int ordinal) const;
  /// The thread's current device, on which it now has a context.
  [[nodiscard]] Device& in_use() const;
  /// CUDA's number of the device that owns an address.
  [[nodiscard]] std::optional<int> ordinal_at(std::uint64_t address) const;

 private:
  [[nodiscard]] const std::vector<int>& visible_indexes() const;

  State* state_;
  std::unique_lock<std::mutex> lock_;
};

/// The calling thread's current device, by CUDA's number.
int& current_ordinal();

/// Remembers a failure for `cudaGetLastError`.
int& last_error();
template <class Code>
Code fail(Code code) {
  last_error() = code;
  return code;
}

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// An opaque handle that is never dereferenced.
template <class Handle>
Handle handle_from(std::uint64_t number) {
  return reinterpret_cast<Handle>(number);
}

}  // namespace memgauge::virtual_gpu
