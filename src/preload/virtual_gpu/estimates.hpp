#pragma once

#include <cstdint>

// The memory that NVIDIA's libraries choose for themselves, which only a real GPU can tell.
// docs/virtual-gpu.md has the source of each figure, and how to measure it.
namespace memgauge::virtual_gpu::estimate {

/// Outside PyTorch's allocator, from a communicator's first use.
constexpr std::uint64_t communicator = std::uint64_t{600} << 20U;

/// Which of a convolution's tensors cuDNN copies into its workspace.
struct ConvolutionCopies {
  bool sources;
  bool result;
};
/// Tensor cores work on channels-last data, so the other layouts are converted there and back.
constexpr ConvolutionCopies half_precision_convolution{.sources = true, .result = true};
constexpr ConvolutionCopies tf32_convolution{.sources = true, .result = false};

/// In copies of the matrix.
constexpr std::uint64_t factorisation = 1;
constexpr std::uint64_t eigenvalues_or_svd = 3;

/// In complex copies of the signal.
constexpr std::uint64_t fft = 1;
constexpr std::uint64_t fft_with_large_prime = 8;

/// In bytes for each stored element, and for each pair that a product of two sparse matrices forms.
constexpr std::uint64_t sparse_element = 16;
constexpr std::uint64_t sparse_pair = 16;

}  // namespace memgauge::virtual_gpu::estimate
