// Calls that would compute or wait, and so have nothing to do here. Their arguments are ignored,
// which is why this file includes none of NVIDIA's headers.
#include "preload/virtual_gpu/library_calls.hpp"

using namespace memgauge::virtual_gpu;

#define LACKS(code, name)                    \
  VIRTUAL_API int name() {                   \
    tell(Notification::missing_call, #name); \
    return code;                             \
  }
#define DRIVER_LACKS(name) LACKS(801, name)
#define NVML_LACKS(name) RETURNS(3, name)

// clang-format off
#define EACH_TYPE(operation) \
  SUCCEEDS(cublasS##operation) SUCCEEDS(cublasD##operation) \
  SUCCEEDS(cublasC##operation) SUCCEEDS(cublasZ##operation)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): NVIDIA's names.
SUCCEEDS(__cudaPushCallConfiguration) SUCCEEDS(__cudaPopCallConfiguration)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
SUCCEEDS(cudaFuncSetAttribute) SUCCEEDS(cudaMemcpyToSymbol)
SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamQuery) SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode) SUCCEEDS(cudaDeviceEnablePeerAccess)
SUCCEEDS(cudaMemPoolSetAccess) SUCCEEDS(cudaDeviceSetGraphMemAttribute)
SUCCEEDS(cudaGraphLaunch) SUCCEEDS(cudaGraphDestroy) SUCCEEDS(cudaGraphExecDestroy)
SUCCEEDS(cudaMemPrefetchAsync) SUCCEEDS(cudaMemAdvise) SUCCEEDS(cudaGraphDebugDotPrint)
SUCCEEDS(cudaIpcGetEventHandle) SUCCEEDS(cudaIpcCloseMemHandle)
CREATES(cudaLibraryLoadData) CREATES(cudaLibraryLoadFromFile) CREATES(cudaLibraryGetKernel)
SUCCEEDS(cudaLibraryUnload) SUCCEEDS(cudaKernelSetAttributeForDevice)
SUCCEEDS(cudaProfilerStart) SUCCEEDS(cudaProfilerStop)

SUCCEEDS(cuMemMap) SUCCEEDS(cuMemUnmap) SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuMemsetD32Async) SUCCEEDS(cuStreamWriteValue32)
SUCCEEDS(cuLogsRegisterCallback) SUCCEEDS(cuLogsUnregisterCallback)
SUCCEEDS(cuTensorMapEncodeTiled) SUCCEEDS(cuTensorMapEncodeIm2col) SUCCEEDS(cuCtxSetLimit)
SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuFuncSetCacheConfig) SUCCEEDS(cuModuleUnload)
CREATES(cuModuleLoadDataEx) CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, a.answer<int>(0, 1))
SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuStreamSynchronize)
DRIVER_LACKS(cuMemExportToShareableHandle) DRIVER_LACKS(cuMemImportFromShareableHandle)
DRIVER_LACKS(cuMulticastAddDevice) DRIVER_LACKS(cuMulticastBindMem) DRIVER_LACKS(cuMulticastCreate)

SUCCEEDS(nvmlInit) SUCCEEDS(nvmlInit_v2) SUCCEEDS(nvmlInitWithFlags) SUCCEEDS(nvmlShutdown)
NVML_LACKS(nvmlDeviceGetNvLinkRemoteDeviceType) NVML_LACKS(nvmlDeviceGetNvLinkRemotePciInfo_v2)
SUCCEEDS(nvmlDeviceGetGpuFabricInfoV)

SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasSetStream_v2) SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasSetMathMode) SUCCEEDS(cublasSetPointerMode_v2) SUCCEEDS(cublasSetSmCountTarget)
EACH_TYPE(gemm_v2) EACH_TYPE(gemmBatched) EACH_TYPE(gemmStridedBatched) EACH_TYPE(gemv_v2)
EACH_TYPE(trsm_v2) EACH_TYPE(trsmBatched)
SUCCEEDS(cublasHgemm) SUCCEEDS(cublasHgemmStridedBatched) SUCCEEDS(cublasGemmBatchedEx)
SUCCEEDS(cublasGemmEx) SUCCEEDS(cublasSgemmEx) SUCCEEDS(cublasGemmStridedBatchedEx)
SUCCEEDS(cublasSdot_v2) SUCCEEDS(cublasDdot_v2) SUCCEEDS(cublasDotEx)
SUCCEEDS(cublasCdotc_v2) SUCCEEDS(cublasCdotu_v2) SUCCEEDS(cublasZdotc_v2) SUCCEEDS(cublasZdotu_v2)
SUCCEEDS(cublasLtDestroy) SUCCEEDS(cublasLtMatmul)

SUCCEEDS(cudnnDestroy) SUCCEEDS(cudnnSetStream)
SUCCEEDS(cudnnBackendFinalize)
SUCCEEDS(cudnnRNNForward) SUCCEEDS(cudnnRNNBackwardData_v8) SUCCEEDS(cudnnRNNBackwardWeights_v8)
SUCCEEDS(cudnnSetDropoutDescriptor) SUCCEEDS(cudnnRestoreDropoutDescriptor)
SUCCEEDS(cudnnSpatialTfGridGeneratorForward) SUCCEEDS(cudnnSpatialTfGridGeneratorBackward)
SUCCEEDS(cudnnSpatialTfSamplerForward) SUCCEEDS(cudnnSpatialTfSamplerBackward)
SUCCEEDS(cudnnBatchNormalizationForwardTrainingEx) SUCCEEDS(cudnnBatchNormalizationBackwardEx)
SUCCEEDS(cudnnBatchNormalizationForwardInference)

SUCCEEDS(ncclGroupStart) SUCCEEDS(ncclGroupEnd) SUCCEEDS(ncclCommFinalize)
SUCCEEDS(ncclCommRegister) SUCCEEDS(ncclCommDeregister) SUCCEEDS(ncclRedOpCreatePreMulSum)
SUCCEEDS(ncclRedOpDestroy)

// The real CUPTI crashes without a real driver. Refused, `torch.profiler` goes on without the GPU.
#define CUPTI_LACKS(name) RETURNS(15, cupti##name)
CUPTI_LACKS(GetVersion) CUPTI_LACKS(Subscribe) CUPTI_LACKS(Unsubscribe) CUPTI_LACKS(Finalize)
CUPTI_LACKS(EnableCallback) CUPTI_LACKS(EnableDomain) CUPTI_LACKS(ActivitySetAttribute)
CUPTI_LACKS(ActivityEnable) CUPTI_LACKS(ActivityDisable) CUPTI_LACKS(ActivityFlushAll)
CUPTI_LACKS(ActivityRegisterCallbacks) CUPTI_LACKS(ActivityRegisterTimestampCallback)
CUPTI_LACKS(ActivityPushExternalCorrelationId) CUPTI_LACKS(ActivityPopExternalCorrelationId)
CUPTI_LACKS(ActivityEnableDriverApi) CUPTI_LACKS(ActivityEnableRuntimeApi)
CUPTI_LACKS(ActivityEnableCudaEventDeviceTimestamps)
    // clang-format on
