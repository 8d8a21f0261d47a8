// cuFFT. PyTorch allocates each plan's work area itself.
#include <span>

#include "preload/virtual_gpu/estimates.hpp"
#include "preload/virtual_gpu/library_calls.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// For a length with a larger prime factor, cuFFT pads the signal (Bluestein's algorithm).
constexpr std::uint64_t largest_radix = 127;

bool has_large_prime(std::uint64_t length) {
  for (std::uint64_t factor = 2; factor <= largest_radix && length > 1; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

void make_plan(const Arguments& a) {
  std::uint64_t bytes = a.int64(11) * size_of_type(a.int32(13));
  std::uint64_t copies = estimate::fft;
  for (const std::uint64_t length : std::span(a.pointer<std::uint64_t>(2), a.int32(1))) {
    bytes *= length;
    if (has_large_prime(length)) copies = estimate::fft_with_large_prime;
  }
  a.answer<std::size_t>(12, copies * bytes);
  tell_estimate("cufft", copies * bytes);
}

}  // namespace

// clang-format off
CALL(cufftCreate, a.answer<int>(0, 1))
CALL(cufftXtMakePlanMany, make_plan(a))
SUCCEEDS(cufftDestroy) SUCCEEDS(cufftSetAutoAllocation) SUCCEEDS(cufftSetStream)
SUCCEEDS(cufftSetWorkArea) SUCCEEDS(cufftXtExec)
    // clang-format on
