// The CUDA runtime's streams, events and graph capture. All work finishes at once.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <tuple>
#include <vector>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

struct CUevent_st {
  std::atomic<int> queries_until_ready{0};
  std::atomic<std::uint64_t> recorded_after{0};
};

namespace {

std::atomic<std::uint64_t> last_handle{0x1000};
/// Counts synchronisations, each of which completes every event that was recorded before it.
std::atomic<std::uint64_t> synchronisations{0};

/// One capture at a time, as PyTorch allows. Streams join it by waiting for an event.
struct Capture {
  std::uint64_t id = 0;
  std::vector<cudaStream_t> streams;
};

Capture& capture(const Machine& /*locked*/) {
  static auto* const current = new Capture;
  return *current;
}

template <class Handle>
cudaError_t create(Handle* handle) {
  *handle = handle_from<Handle>(last_handle += 16);
  return cudaSuccess;
}

std::uint64_t capture_id(cudaStream_t stream) {
  const Machine machine;
  const Capture& current = capture(machine);
  return std::ranges::count(current.streams, stream) > 0 ? current.id : 0;
}

cudaError_t describe_capture(cudaStream_t stream, cudaStreamCaptureStatus* status,
                             unsigned long long* id, cudaGraph_t* graph,
                             std::size_t* dependency_count) {
  const std::uint64_t found = capture_id(stream);
  *status = found != 0 ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  if (id != nullptr) *id = found;
  if (graph != nullptr) *graph = handle_from<cudaGraph_t>(found);
  if (dependency_count != nullptr) *dependency_count = 0;
  return cudaSuccess;
}

}  // namespace

VIRTUAL_API cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  std::ignore = Machine().in_use();
  return create(pStream);
}

VIRTUAL_API cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  return cudaStreamCreate(pStream);
}

VIRTUAL_API cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned /*flags*/,
                                                     int /*priority*/) {
  return cudaStreamCreate(pStream);
}

VIRTUAL_API cudaError_t cudaStreamGetPriority(cudaStream_t /*stream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaDeviceSynchronize() {
  std::ignore = Machine().in_use();
  ++synchronisations;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}

VIRTUAL_API cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event,
                                               cudaIpcEventHandle_t /*handle*/) {
  return cudaEventCreate(event);
}

VIRTUAL_API cudaError_t cudaLaunchHostFunc(cudaStream_t /*stream*/, cudaHostFn_t fn,
                                           void* userData) {
  fn(userData);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                              void* userData, unsigned /*flags*/) {
  callback(stream, cudaSuccess, userData);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  event->queries_until_ready = settings().event_lag;
  event->recorded_after = synchronisations.load();
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                                 unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

VIRTUAL_API cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->recorded_after != synchronisations || event->queries_until_ready <= 0) {
    return cudaSuccess;
  }
  --event->queries_until_ready;
  return cudaErrorNotReady;
}

VIRTUAL_API cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  event->queries_until_ready = 0;
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t /*start*/,
                                             cudaEvent_t /*end*/) {
  *ms = 1;  // Not zero: programs divide by it.
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/,
                                            unsigned /*flags*/) {
  const Machine machine;
  Capture& current = capture(machine);
  if (current.id != 0 && stream != nullptr) current.streams.push_back(stream);
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaStreamBeginCapture(cudaStream_t stream,
                                               cudaStreamCaptureMode /*mode*/) {
  tell({Access::begin_capture});
  const Machine machine;
  capture(machine) = {last_handle += 16, {stream}};
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* pGraph) {
  tell({Access::end_capture});
  const Machine machine;
  *pGraph = handle_from<cudaGraph_t>(capture(machine).id);
  capture(machine) = {};
  return cudaSuccess;
}

VIRTUAL_API cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                              cudaStreamCaptureStatus* pCaptureStatus) {
  return describe_capture(stream, pCaptureStatus, nullptr, nullptr, nullptr);
}

VIRTUAL_API cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                                 cudaStreamCaptureStatus* captureStatus_out,
                                                 unsigned long long* id_out, cudaGraph_t* graph_out,
                                                 const cudaGraphNode_t** /*dependencies_out*/,
                                                 const cudaGraphEdgeData** /*edgeData_out*/,
                                                 std::size_t* numDependencies_out) {
  return describe_capture(stream, captureStatus_out, id_out, graph_out, numDependencies_out);
}

/// CUDA 12's form.
VIRTUAL_API cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream,
                                                    cudaStreamCaptureStatus* status,
                                                    unsigned long long* id, cudaGraph_t* graph,
                                                    const cudaGraphNode_t** /*dependencies*/,
                                                    std::size_t* dependency_count) {
  return describe_capture(stream, status, id, graph, dependency_count);
}

VIRTUAL_API cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t /*graph*/,
                                             unsigned long long /*flags*/) {
  return create(pGraphExec);
}

VIRTUAL_API cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec,
                                                      cudaGraph_t /*graph*/,
                                                      unsigned long long /*flags*/) {
  return create(pGraphExec);
}

VIRTUAL_API cudaError_t cudaGraphGetNodes(cudaGraph_t /*graph*/, cudaGraphNode_t* /*nodes*/,
                                          std::size_t* numNodes) {
  *numNodes = 1;  // PyTorch warns of an empty graph.
  return cudaSuccess;
}
