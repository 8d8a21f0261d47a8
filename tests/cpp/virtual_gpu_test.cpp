#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "preload/virtual_gpu/address_space.hpp"
#include "preload/virtual_gpu/contents.hpp"
#include "preload/virtual_gpu/fat_binary.hpp"

namespace memgauge::virtual_gpu {
namespace {

TEST(VirtualGpu, ContentsBehaveLikePlainMemory) {
  std::mt19937_64 random(0);
  Contents contents;
  std::vector<std::byte> plain(200);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::size_t size = random() % 50;
    const std::size_t to = random() % 150;
    const std::size_t from = random() % 150;
    const auto source = std::span(plain).subspan(from, size);
    std::vector<std::byte> bytes(source.begin(), source.end());
    if (trial % 2 == 0) {
      contents.copy(to, from, size);
    } else {
      const auto value = static_cast<std::byte>(random() % 4);
      std::ranges::fill(bytes, value);
      contents.fill(to, size, value);
    }
    std::ranges::copy(bytes, std::span(plain).subspan(to).begin());
    std::vector<std::byte> read(plain.size(), std::byte{9});
    contents.read(0, read);
    ASSERT_EQ(read, plain);
  }
}

TEST(VirtualGpu, AddressesDescendAndHolesAreReused) {
  AddressSpace space(0);
  const auto first = space.take(1);
  const auto second = space.take(3 * page_size);
  const auto third = space.take(page_size);
  EXPECT_GT(first, second);
  EXPECT_GT(second, third);
  space.give_back(second.value_or(0));
  EXPECT_LT(space.take(4 * page_size), third);
  EXPECT_EQ(space.take(3 * page_size), second);
  EXPECT_FALSE(space.take(addresses_per_device));
}

TEST(VirtualGpu, AKernelImageIsChosenAsTheDriverDoes) {
  const std::vector<KernelImage> build{{75}, {80}, {86}, {90}, {100}};
  EXPECT_EQ(choose_image(build, 80), (LoadedImage{80, 80}));
  EXPECT_EQ(choose_image(build, 89), (LoadedImage{86, 86}));
  EXPECT_EQ(choose_image(build, 103), (LoadedImage{100, 100}));
  EXPECT_EQ(choose_image(build, 70), (LoadedImage{75, 75, false}));
  EXPECT_EQ(choose_image(build, 120), (LoadedImage{100, 100, false}));
  const std::vector<KernelImage> with_ptx{{80}, {86, true}};
  EXPECT_EQ(choose_image(with_ptx, 89), (LoadedImage{80, 80}));
  EXPECT_EQ(choose_image(with_ptx, 120), (LoadedImage{86, 120}));
  EXPECT_EQ(choose_image({}, 89), (LoadedImage{89, 89}));
}

}  // namespace
}  // namespace memgauge::virtual_gpu
