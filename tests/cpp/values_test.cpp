#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "model/size.hpp"
#include "values/device_values.hpp"

namespace memgauge::values {
namespace {

/// Copies of bytes need no framework.
class NoKernels : public Kernels {
  std::optional<std::vector<bool>> run(const Call& /*call*/, std::span<const View> /*inputs*/,
                                       std::span<const View> /*results*/,
                                       bool /*on_samples*/) override {
    return std::nullopt;
  }
  std::shared_ptr<Bytes> from_numbers(std::span<const double> /*numbers*/,
                                      DType /*dtype*/) override {
    return nullptr;
  }
  double mean_of(const View& /*view*/) override { return 0; }
};

class Values : public ::testing::Test {
 protected:
  static constexpr std::uint64_t first = 1ULL << 48U;
  static constexpr std::uint64_t second = first + gib;

  void upload(std::uint64_t to, std::string_view text) {
    values.upload(to, std::as_bytes(std::span(text)), Origin::known);
  }

  std::pair<std::string, Origin> read(std::uint64_t from, std::size_t size) {
    const Operand operand = values.bytes_at(from, size);
    std::string text(size, '?');
    values.evaluator().read(operand.value, operand.layout.offset,
                            std::as_writable_bytes(std::span(text)), Effort::thorough());
    return {text, operand.origin()};
  }

  static std::pair<std::string, Origin> known(std::string text) {
    return {std::move(text), Origin::known};
  }

  NoKernels kernels;
  DeviceValues values{kernels, 4 * mib};
};

TEST_F(Values, ACopyKeepsWhatItsSourceHeldThen) {
  upload(first, "abcdef");
  values.copy(second, first, 6, 1, Origin::known);
  upload(first + 1, "XY");
  values.copy(second + 4, first + 1, 1, 2, Origin::known);
  EXPECT_EQ(read(second, 6), known("abcdXX"));
  EXPECT_EQ(read(first, 6), known("aXYdef"));
}

TEST_F(Values, ALongChainOfWritesStaysKnown) {
  std::string expected(2000, '.');
  upload(first, expected);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = static_cast<char>('a' + (i % 26));
    upload(first + i, expected.substr(i, 1));
  }
  EXPECT_EQ(read(first, expected.size()), known(expected));
}

TEST_F(Values, AFreedBlockIsForgottenAndATouchedOneIsNotTrusted) {
  upload(first, "ab");
  upload(second, "cd");
  values.blocks().freed(first, 512);
  values.blocks().touched(second + 1);
  EXPECT_EQ(read(first, 2), std::pair(std::string(2, '\0'), Origin::invented));
  EXPECT_EQ(read(second, 2), std::pair(std::string("cd"), Origin::invented));
}

TEST_F(Values, TheLargestMakesRoomAndLeavesASample) {
  upload(first, "small");
  for (std::uint64_t i = 0; i < 3; ++i)
    upload(second + (i * gib), std::string((1500 - i) * kib, 'x'));
  EXPECT_EQ(read(first, 5), known("small"));
  EXPECT_EQ(read(second + 99, 3), std::pair(std::string("xxx"), Origin::over_budget));
  EXPECT_EQ(read(second + gib, 3), known("xxx"));
}

TEST(Layout, IsDenseOnlyWithoutGapsOrRepeats) {
  EXPECT_TRUE((Layout{{}, 0, {2, 1, 3}, {1, 99, 2}}.is_dense()));
  EXPECT_FALSE((Layout{{}, 0, {2, 3}, {4, 1}}.is_dense()));
  // It spans as many bytes as it has elements.
  EXPECT_FALSE((Layout{{}, 0, {2, 2}, {0, 3}}.is_dense()));
}

}  // namespace
}  // namespace memgauge::values
