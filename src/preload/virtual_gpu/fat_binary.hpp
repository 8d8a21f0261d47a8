#pragma once

#include <cstddef>
#include <span>
#include <vector>

// A fat binary holds one source file's kernels, compiled for several GPU architectures.
namespace memgauge::virtual_gpu {

/// One compiled form of the kernels. Architectures are written as in `sm_86`: 86.
struct KernelImage {
  int architecture = 0;
  /// PTX, which the driver compiles for any later GPU, and not machine code.
  bool is_ptx = false;
};

/// What `cudaFuncGetAttributes` says of the image that a GPU loads.
struct LoadedImage {
  int ptx_version = 0;
  int binary_version = 0;
  /// False if a real GPU could load none. The versions are then those of the nearest image.
  bool is_loadable = true;

  bool operator==(const LoadedImage&) const = default;
};

/// Empty if `fat_binary` does not start as one.
std::vector<KernelImage> images_in(const std::byte* fat_binary);

/// Chooses as the driver does. With no images to choose from, it assumes one made for this GPU.
LoadedImage choose_image(std::span<const KernelImage> images, int capability);

}  // namespace memgauge::virtual_gpu
