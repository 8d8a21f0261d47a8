#include "model/error_text.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "model/metadata.hpp"
#include "model/text.hpp"

namespace memgauge {
namespace {

using Phrases = std::initializer_list<std::string_view>;

/// Lower-case words between blanks, so that "out of memory", "OUT_OF_MEMORY" and "OutOfMemory" are
/// all the same.
class Words {
 public:
  explicit Words(std::string_view text) {
    unsigned char before = ' ';
    for (const unsigned char letter : text) {
      const bool is_part = std::isalnum(letter) != 0;
      const bool ends_word = !is_part || (std::isupper(letter) != 0 && std::islower(before) != 0);
      if (ends_word && words_.back() != ' ') words_ += ' ';
      if (is_part) words_ += static_cast<char>(std::tolower(letter));
      before = letter;
    }
    words_ += ' ';
  }

  [[nodiscard]] bool has(Phrases any) const {
    return std::ranges::any_of(any, [this](std::string_view phrase) {
      return words_.find(' ' + std::string(phrase) + ' ') != std::string::npos;
    });
  }

 private:
  std::string words_ = " ";
};

bool is_a(const ErrorText& error, Phrases any) {
  return std::ranges::find_first_of(error.types, any) != error.types.end();
}

bool says(const ErrorText& error, Phrases any) {
  return std::ranges::any_of(any, [&error](std::string_view text) {
    return error.message.find(text) != std::string::npos;
  });
}

Words words_of(const ErrorText& error) {
  return Words((error.types.empty() ? "" : error.types.front()) + " " + error.message);
}

bool is_torchs_allocator(const ErrorText& error) {
  // It asks NVML who else uses the GPU, to word its message. On MIG and Jetson NVML refuses, and
  // before PyTorch 2.16 an assertion takes the message's place.
  const bool failed_to_word_it =
      says(error, {"NVML_SUCCESS == r INTERNAL ASSERT FAILED"}) ||
      (says(error, {"NVML_SUCCESS =="}) && says(error, {"CachingAllocator"}));
  return failed_to_word_it || says(error, {" out of memory. Tried to allocate"}) ||
         is_a(error,
              {"torch.OutOfMemoryError", "torch.cuda.OutOfMemoryError", "c10::OutOfMemoryError"});
}

bool is_out_of_shared_memory(const ErrorText& error, const Words& words) {
  return words.has({"out of shared memory", "unable to allocate shared memory"}) ||
         says(error, {"file </torch_"}) ||
         (words.has({"shared memory segment", "dev shm"}) && words.has({"no space left"}));
}

bool lost_its_peer(const ErrorText& error) {
  const auto is_distributed = [](std::string_view type) {
    return type.ends_with("DistBackendError") || type.ends_with("DistNetworkError") ||
           type.ends_with("DistStoreError");
  };
  return std::ranges::any_of(error.types, is_distributed) ||
         says(error, {"gloo/transport", "by peer", "NCCL", "Timed out waiting"});
}

}  // namespace

Shortage shortage_in(const ErrorText& error) {
  if (is_torchs_allocator(error)) return Shortage::gpu_for_torch;
  const Words words = words_of(error);
  if (is_out_of_shared_memory(error, words) &&
      !words.has({"no such file", "too many open files"})) {
    return Shortage::shared_memory;
  }
  // cuDNN 9 keeps its old ALLOC_FAILED as a name for the host's failure.
  if (is_a(error, {"ray.exceptions.OutOfMemoryError"}) ||
      words.has({"host allocation failed", "cudnn status alloc failed", "failed to cuda host alloc",
                 "out of host memory", "failed to allocate cpu memory", "default cpuallocator"})) {
    return Shortage::host;
  }
  if (words.has({"device allocation failed", "status alloc failed", "cufft alloc failed",
                 "hipfft alloc failed", "status allocation failed", "rocblas status memory error",
                 "cuda error memory allocation", "failed to cuda calloc", "failed to cuda malloc",
                 "out of device memory"})) {
    return Shortage::gpu_for_library;
  }
  const bool ran_out = words.has({"out of memory", "oom when allocating"});
  if (ran_out && words.has({"cuda host alloc", "cuda malloc host", "cuda host register"})) {
    return Shortage::host;
  }
  if (ran_out && words.has({"cuda", "gpu", "vram", "cupy", "nccl", "rccl", "hip", "rocm", "xpu",
                            "npu", "mps", "xla", "jax", "resource exhausted", "tensor rt"})) {
    // TensorFlow words it alike for every device.
    return words.has({"device cpu"}) ? Shortage::host : Shortage::gpu_for_library;
  }
  if (is_a(error, {"builtins.MemoryError", "std::bad_alloc"}) ||
      words.has({"cannot allocate memory", "can t allocate memory", "bad alloc"})) {
    return Shortage::host;
  }
  const bool is_vague =
      ran_out || words.has({"cublas status not initialized", "cudnn status not initialized",
                            "cudnn status internal error", "cufft internal error",
                            "cusolver status internal error", "unhandled cuda error",
                            "unable to find an engine", "unable to find a valid cu dnn algorithm"});
  return is_vague ? Shortage::perhaps_gpu : Shortage::none;
}

std::vector<std::pair<std::string, std::string>> metadata_of_error(
    std::span<const ErrorText> chain) {
  Shortage shortage = Shortage::none;
  for (const ErrorText& error : chain) shortage = std::max(shortage, shortage_in(error));
  std::vector<std::pair<std::string, std::string>> metadata;
  const auto note = [&metadata](bool holds, std::string_view key, const char* value = "1") {
    if (holds) metadata.emplace_back(key, value);
  };
  note(shortage == Shortage::gpu_for_torch, metadata::exception_is_oom, "torch");
  note(shortage == Shortage::gpu_for_library, metadata::exception_is_oom, "library");
  note(shortage == Shortage::shared_memory, metadata::exception_is_shm);
  note(shortage == Shortage::host, metadata::exception_is_host_oom);
  note(shortage == Shortage::perhaps_gpu, metadata::exception_may_be_oom);
  note(shortage <= Shortage::perhaps_gpu && std::ranges::any_of(chain, lost_its_peer),
       metadata::exception_is_peers);
  note(!chain.empty() && says(chain.front(), {"Traceback (most recent call last)"}),
       metadata::exception_is_relayed);
  return metadata;
}

}  // namespace memgauge
