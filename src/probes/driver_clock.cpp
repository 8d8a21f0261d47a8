#include "probes/driver_clock.hpp"

#include <chrono>
#include <utility>

namespace memgauge::probes {
namespace {

int (*real_malloc)(void**, std::size_t) = nullptr;
int (*real_free)(void*) = nullptr;

constinit thread_local std::uint64_t microseconds = 0;

template <auto& Real, class... Arguments>
int timed(Arguments... arguments) {
  const auto start = std::chrono::steady_clock::now();
  const int status = Real(arguments...);
  microseconds += static_cast<std::uint64_t>((std::chrono::steady_clock::now() - start) /
                                             std::chrono::microseconds(1));
  return status;
}

}  // namespace

void attach_driver_clock(const ElfObject& c10_cuda) {
  c10_cuda.redirect("cudaMalloc", timed<real_malloc, void**, std::size_t>, real_malloc);
  c10_cuda.redirect("cudaFree", timed<real_free, void*>, real_free);
}

std::uint64_t take_driver_microseconds() { return std::exchange(microseconds, 0); }

}  // namespace memgauge::probes
