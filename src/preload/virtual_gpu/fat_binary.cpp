#include "preload/virtual_gpu/fat_binary.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace memgauge::virtual_gpu {
namespace {

// NVIDIA does not document these. The tests read PyTorch's builds with them.
struct FileHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t payload_size;
};

struct ImageHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t payload_size;
  std::uint32_t compressed_size;
  std::uint32_t options_offset;
  std::uint32_t format_version;
  std::uint32_t architecture;
};

constexpr std::uint32_t file_magic = 0xBA55ED50;
constexpr std::uint16_t ptx_kind = 1;
constexpr std::uint16_t machine_code_kind = 2;

template <class Header>
Header header_at(const std::byte* bytes) {
  Header header{};
  std::memcpy(&header, bytes, sizeof header);
  return header;
}

}  // namespace

std::vector<KernelImage> images_in(const std::byte* fat_binary) {
  std::vector<KernelImage> images;
  const auto file = header_at<FileHeader>(fat_binary);
  if (file.magic != file_magic) return images;
  for (std::uint64_t at = 0; at + sizeof(ImageHeader) <= file.payload_size;) {
    const auto image = header_at<ImageHeader>(fat_binary + file.header_size + at);
    if (image.header_size < sizeof image || image.payload_size > file.payload_size) return {};
    if (image.kind == ptx_kind || image.kind == machine_code_kind) {
      images.push_back({static_cast<int>(image.architecture), image.kind == ptx_kind});
    }
    at += image.header_size + image.payload_size;
  }
  return images;
}

LoadedImage choose_image(std::span<const KernelImage> images, int capability) {
  if (images.empty()) return {capability, capability};
  int machine_code = 0;
  int ptx = 0;
  for (const auto& [architecture, is_ptx] : images) {
    if (architecture > capability) continue;
    if (is_ptx) {
      ptx = std::max(ptx, architecture);
    } else if (architecture / 10 == capability / 10) {  // It runs only in its own generation.
      machine_code = std::max(machine_code, architecture);
    }
  }
  if (machine_code != 0) return {machine_code, machine_code};
  if (ptx != 0) return {ptx, capability};
  const int nearest = std::ranges::min(images, {}, [capability](const KernelImage& image) {
                        return std::abs(image.architecture - capability);
                      }).architecture;
  return {nearest, nearest, false};
}

}  // namespace memgauge::virtual_gpu
