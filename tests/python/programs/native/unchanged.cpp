// Knows nothing of memgauge. Keeps a tensor for each size, in MiB, that follows the device.

#include <ATen/ops/empty.h>

// NOLINTNEXTLINE(bugprone-exception-escape): to die of one is part of the test.
int main(int count, char** arguments) {
  std::vector<at::Tensor> kept;
  const auto options = at::TensorOptions(at::kByte).device(at::Device(arguments[1]));
  for (int i = 2; i < count; ++i) {
    kept.push_back(at::empty({std::stol(arguments[i]) << 20U}, options));
  }
}
