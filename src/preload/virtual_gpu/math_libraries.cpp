// The calls of cuBLAS, and the simple ones of cuDNN, that give an answer. The rest are in
// no_ops.cpp.
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

int create_handle(void** handle) {
  *handle = new char;  // PyTorch keys its workspaces by handle, so each must differ.
  return 0;
}

/// Any handle or enumeration: each takes one register or stack slot.
using Ignored = std::uintptr_t;

template <class Number>
int answer_zero(Number* value) {
  *value = 0;
  return 0;
}

/// `cublasLtMatmulHeuristicResult_t`.
constexpr std::size_t heuristic_result_size = 96;

}  // namespace

VIRTUAL_API int cublasCreate_v2(void** handle) { return create_handle(handle); }
VIRTUAL_API int cublasLtCreate(void** handle) { return create_handle(handle); }
VIRTUAL_API int cublasGetMathMode(void* /*handle*/, int* mode) { return answer_zero(mode); }
VIRTUAL_API int cublasGetPointerMode_v2(void* /*handle*/, int* mode) { return answer_zero(mode); }

VIRTUAL_API int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/,
                                               void* /*b*/, void* /*c*/, void* /*d*/,
                                               void* /*preference*/, int /*wanted*/, void* results,
                                               int* count) {
  std::memset(results, 0, heuristic_result_size);
  *count = 1;
  return 0;
}

VIRTUAL_API int cudnnCreate(void** handle) { return create_handle(handle); }

VIRTUAL_API int cudnnGetStream(void* /*handle*/, void** stream) {
  *stream = nullptr;
  return 0;
}

VIRTUAL_API int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Ignored, Ignored, Ignored,
                                                                         Ignored, Ignored, Ignored,
                                                                         Ignored, Ignored,
                                                                         std::size_t* size) {
  return answer_zero(size);
}

VIRTUAL_API int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Ignored, Ignored, Ignored,
                                                                  Ignored, Ignored, Ignored,
                                                                  Ignored, Ignored, Ignored,
                                                                  Ignored, std::size_t* size) {
  return answer_zero(size);
}

VIRTUAL_API int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Ignored, Ignored, Ignored,
                                                                     Ignored, Ignored,
                                                                     std::size_t* size) {
  return answer_zero(size);
}
