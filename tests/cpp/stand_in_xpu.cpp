// Built as libc10_xpu.so: an allocator that makes PyTorch's report call, and nothing more.
#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
  std::int8_t type;
  std::int8_t index;
};

__attribute__((weak)) void reportMemoryUsageToProfiler(void* /*block*/, std::int64_t /*size*/,
                                                       std::size_t /*allocated*/,
                                                       std::size_t /*reserved*/,
                                                       Device /*device*/) {}

}  // namespace c10

extern "C" void report_on_xpu_1(void* block, std::int64_t size, std::size_t allocated,
                                std::size_t reserved) {
  c10::reportMemoryUsageToProfiler(block, size, allocated, reserved, {12, 1});
}
