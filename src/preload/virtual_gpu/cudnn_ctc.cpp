// cuDNN's CTC loss.
#include <dlfcn.h>

#include <algorithm>
#include <span>

#include "preload/virtual_gpu/library_calls.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// The most that cuDNN takes. The newer call is not told the labels' lengths.
constexpr std::uint64_t longest_label = 255;

/// The least that the algorithm needs: the probabilities, and a forward and a backward table with
/// a column for each label and each blank between them.
void give_workspace(const Arguments& a, std::size_t probabilities_at, const int* label_lengths,
                    std::size_t at) {
  // The real library has made the descriptor, and needs no device to read it.
  static auto* const read = reinterpret_cast<int (*)(void*, int, int*, int*, int*, int*)>(
      ::dlsym(::dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), "cudnnGetTensorNdDescriptor"));
  std::array<int, 8> shape{};
  std::array<int, 8> strides{};
  int type = 0;
  int dimensions = 0;
  if (read != nullptr) {
    read(a.pointer(probabilities_at), shape.size(), &type, &dimensions, shape.data(),
         strides.data());
  }
  const auto frames = static_cast<std::uint64_t>(shape[0]);
  const auto batch = static_cast<std::uint64_t>(shape[1]);
  const auto classes = static_cast<std::uint64_t>(shape[2]);
  const std::uint64_t label =
      label_lengths == nullptr || batch == 0
          ? std::min(longest_label, frames)
          : static_cast<std::uint64_t>(std::ranges::max(std::span(label_lengths, batch)));
  const std::uint64_t bytes = frames * batch * (classes + (2 * ((2 * label) + 1))) * sizeof(float);
  a.answer<std::size_t>(at, bytes);
  tell_estimate("cudnn_ctc", bytes);
}

}  // namespace

// clang-format off
CALL(cudnnGetCTCLossWorkspaceSize, give_workspace(a, 1, a.pointer<int>(4), 8))
CALL(cudnnGetCTCLossWorkspaceSize_v8, give_workspace(a, 3, nullptr, 5))
SUCCEEDS(cudnnCTCLoss) SUCCEEDS(cudnnCTCLoss_v8)
    // clang-format on
