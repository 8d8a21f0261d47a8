// The calls of cuBLAS and cuDNN that give an answer. The rest are in no_ops.cpp.
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "preload/virtual_gpu/listener.hpp"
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

// `cudnnBackendAttributeName_t` and `cudnnBackendAttributeType_t`.
constexpr int heuristic_results = 202;
constexpr int shared_memory_used = 304;
constexpr int integer_type = 3;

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

VIRTUAL_API int cudnnBackendExecute() {
  tell(Notification::library_guessed, "cudnn");
  return 0;
}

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

VIRTUAL_API int cudnnBackendCreateDescriptor(int /*type*/, void** descriptor) {
  return create_handle(descriptor);
}

VIRTUAL_API int cudnnBackendDestroyDescriptor(void* descriptor) {
  delete static_cast<char*>(descriptor);
  return 0;
}

/// There is one engine for everything. It has no knobs or notes, and needs no workspace.
VIRTUAL_API int cudnnBackendGetAttribute(void* /*descriptor*/, int name, int type,
                                         std::int64_t wanted, std::int64_t* count, void* values) {
  const bool is_integer = type == integer_type;
  if (count != nullptr) *count = is_integer || name == heuristic_results ? 1 : 0;
  if (name == shared_memory_used && values != nullptr) *static_cast<std::int32_t*>(values) = 0;
  if (is_integer && wanted > 0 && values != nullptr) *static_cast<std::int64_t*>(values) = 0;
  return 0;
}
