// The constants, handles and structures of HIP's runtime, as its library lays them out.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "hip_vector_types.h"

enum hipError_t {
    hipSuccess, hipErrorInvalidValue, hipErrorOutOfMemory, hipErrorNotInitialized,
    hipErrorDeinitialized, hipErrorMemoryAllocation = 2, hipErrorInitializationError,
    hipErrorInvalidConfiguration = 9, hipErrorInvalidPitchValue = 12, hipErrorInvalidSymbol,
    hipErrorInvalidDevicePointer = 17, hipErrorInvalidMemcpyDirection = 21,
    hipErrorInsufficientDriver = 35, hipErrorMissingConfiguration = 52, hipErrorPriorLaunchFailure,
    hipErrorInvalidDeviceFunction = 98, hipErrorNoDevice = 100, hipErrorInvalidDevice,
    hipErrorInvalidImage = 200, hipErrorInvalidContext, hipErrorNoBinaryForGpu = 209,
    hipErrorUnsupportedLimit = 215, hipErrorPeerAccessUnsupported = 217, hipErrorFileNotFound = 301,
    hipErrorOperatingSystem = 304, hipErrorInvalidHandle = 400, hipErrorInvalidResourceHandle = 400,
    hipErrorIllegalState, hipErrorNotFound = 500, hipErrorNotReady = 600,
    hipErrorIllegalAddress = 700, hipErrorLaunchOutOfResources, hipErrorLaunchTimeOut,
    hipErrorPeerAccessAlreadyEnabled = 704, hipErrorPeerAccessNotEnabled,
    hipErrorContextIsDestroyed = 709, hipErrorAssert, hipErrorHostMemoryAlreadyRegistered = 712,
    hipErrorHostMemoryNotRegistered, hipErrorLaunchFailure = 719, hipErrorCooperativeLaunchTooLarge,
    hipErrorNotSupported = 801, hipErrorStreamCaptureUnsupported = 900,
    hipErrorStreamCaptureInvalidated, hipErrorStreamCaptureMerge, hipErrorStreamCaptureUnmatched,
    hipErrorStreamCaptureUnjoined, hipErrorStreamCaptureIsolation, hipErrorStreamCaptureImplicit,
    hipErrorCapturedEvent, hipErrorStreamCaptureWrongThread, hipErrorGraphExecUpdateFailure = 910,
    hipErrorUnknown = 999,
};

using hipStream_t = struct ihipStream_t *;
using hipEvent_t = struct ihipEvent_t *;
using hipCtx_t = struct ihipCtx_t *;
using hipModule_t = struct ihipModule_t *;
using hipFunction_t = struct ihipModuleSymbol_t *;
using hipMemPool_t = struct ihipMemPoolHandle_t *;
using hipGraph_t = struct ihipGraph *;
using hipGraphNode_t = struct hipGraphNode *;
using hipGraphExec_t = struct hipGraphExec *;
using hipArray_t = struct hipArray *;
using hipDevice_t = int;
using hipDeviceptr_t = void *;
using hipHostFn_t = void (*)(void *);
using hipStreamCallback_t = void (*)(hipStream_t, hipError_t, void *);

// These must be literals, since programs pass the first for a stream too.
#define hipStreamDefault 0
#define hipStreamNonBlocking 1
#define hipStreamLegacy ((hipStream_t)1)
#define hipStreamPerThread ((hipStream_t)2)
#define hipCpuDeviceId (-1)
#define hipInvalidDeviceId (-2)
#define HIP_LAUNCH_PARAM_BUFFER_POINTER ((void *)1)
#define HIP_LAUNCH_PARAM_BUFFER_SIZE ((void *)2)
#define HIP_LAUNCH_PARAM_END ((void *)3)

constexpr unsigned
    hipEventDefault = 0, hipEventBlockingSync = 1, hipEventDisableTiming = 2,
    hipEventInterprocess = 4, hipEventDisableSystemFence = 1 << 29,
    hipEventReleaseToDevice = 1 << 30, hipEventReleaseToSystem = 1u << 31,
    hipHostMallocDefault = 0, hipHostMallocPortable = 1, hipHostMallocMapped = 2,
    hipHostMallocWriteCombined = 4, hipHostMallocNumaUser = 1 << 29,
    hipHostMallocCoherent = 1 << 30, hipHostMallocNonCoherent = 1u << 31,
    hipHostAllocDefault = 0, hipHostAllocPortable = 1, hipHostAllocMapped = 2,
    hipHostAllocWriteCombined = 4,
    hipHostRegisterDefault = 0, hipHostRegisterPortable = 1, hipHostRegisterMapped = 2,
    hipMemAttachGlobal = 1, hipMemAttachHost = 2, hipMemAttachSingle = 4,
    hipDeviceMallocDefault = 0, hipDeviceMallocFinegrained = 1, hipMallocSignalMemory = 2,
    hipDeviceMallocUncached = 3,
    hipDeviceScheduleAuto = 0, hipDeviceScheduleSpin = 1, hipDeviceScheduleYield = 2,
    hipDeviceScheduleBlockingSync = 4, hipDeviceScheduleMask = 7, hipDeviceMapHost = 8,
    hipOccupancyDefault = 0, hipExtAnyOrderLaunch = 1,
    hipStreamWaitValueGte = 0, hipStreamWaitValueEq = 1, hipStreamWaitValueAnd = 2,
    hipStreamWaitValueNor = 3;

enum hipMemcpyKind {
    hipMemcpyHostToHost, hipMemcpyHostToDevice, hipMemcpyDeviceToHost, hipMemcpyDeviceToDevice,
    hipMemcpyDefault,
};
enum hipMemoryType {
    hipMemoryTypeUnregistered, hipMemoryTypeHost, hipMemoryTypeDevice, hipMemoryTypeManaged,
};
enum hipMemoryAdvise {
    hipMemAdviseSetReadMostly = 1, hipMemAdviseUnsetReadMostly, hipMemAdviseSetPreferredLocation,
    hipMemAdviseUnsetPreferredLocation, hipMemAdviseSetAccessedBy, hipMemAdviseUnsetAccessedBy,
    hipMemAdviseSetCoarseGrain = 100, hipMemAdviseUnsetCoarseGrain,
};
enum hipMemPoolAttr {
    hipMemPoolAttrReleaseThreshold = 4, hipMemPoolAttrReservedMemCurrent,
    hipMemPoolAttrReservedMemHigh, hipMemPoolAttrUsedMemCurrent, hipMemPoolAttrUsedMemHigh,
};
enum hipLimit_t { hipLimitStackSize, hipLimitPrintfFifoSize, hipLimitMallocHeapSize };
enum hipFuncCache_t {
    hipFuncCachePreferNone, hipFuncCachePreferShared, hipFuncCachePreferL1, hipFuncCachePreferEqual,
};
enum hipSharedMemConfig {
    hipSharedMemBankSizeDefault, hipSharedMemBankSizeFourByte, hipSharedMemBankSizeEightByte,
};
enum hipFuncAttribute {
    hipFuncAttributeMaxDynamicSharedMemorySize = 8, hipFuncAttributePreferredSharedMemoryCarveout,
};
enum hipComputeMode {
    hipComputeModeDefault, hipComputeModeExclusive, hipComputeModeProhibited,
    hipComputeModeExclusiveProcess,
};
enum hipStreamCaptureMode {
    hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed,
};
enum hipStreamCaptureStatus {
    hipStreamCaptureStatusNone, hipStreamCaptureStatusActive, hipStreamCaptureStatusInvalidated,
};
enum hipGraphNodeType {
    hipGraphNodeTypeKernel, hipGraphNodeTypeMemcpy, hipGraphNodeTypeMemset, hipGraphNodeTypeHost,
    hipGraphNodeTypeGraph, hipGraphNodeTypeEmpty, hipGraphNodeTypeWaitEvent,
    hipGraphNodeTypeEventRecord,
};
enum hipGraphExecUpdateResult {
    hipGraphExecUpdateSuccess, hipGraphExecUpdateError, hipGraphExecUpdateErrorTopologyChanged,
    hipGraphExecUpdateErrorNodeTypeChanged,
};

#define __ATTRIBUTE(name, number) hipDeviceAttribute##name = number,
enum hipDeviceAttribute_t {
    __ATTRIBUTE(EccEnabled, 0) __ATTRIBUTE(AsyncEngineCount, 2) __ATTRIBUTE(CanMapHostMemory, 3)
    __ATTRIBUTE(ClockRate, 5) __ATTRIBUTE(ComputeMode, 6) __ATTRIBUTE(ConcurrentKernels, 8)
    __ATTRIBUTE(ConcurrentManagedAccess, 9) __ATTRIBUTE(CooperativeLaunch, 10)
    __ATTRIBUTE(CooperativeMultiDeviceLaunch, 11) __ATTRIBUTE(Integrated, 16)
    __ATTRIBUTE(L2CacheSize, 19) __ATTRIBUTE(ComputeCapabilityMajor, 23)
    __ATTRIBUTE(ManagedMemory, 24) __ATTRIBUTE(MaxBlocksPerMultiProcessor, 25)
    __ATTRIBUTE(MaxBlockDimX, 26) __ATTRIBUTE(MaxBlockDimY, 27) __ATTRIBUTE(MaxBlockDimZ, 28)
    __ATTRIBUTE(MaxGridDimX, 29) __ATTRIBUTE(MaxGridDimY, 30) __ATTRIBUTE(MaxGridDimZ, 31)
    __ATTRIBUTE(MaxThreadsPerBlock, 56) __ATTRIBUTE(MaxThreadsPerMultiProcessor, 57)
    __ATTRIBUTE(MaxPitch, 58) __ATTRIBUTE(MemoryBusWidth, 59) __ATTRIBUTE(MemoryClockRate, 60)
    __ATTRIBUTE(ComputeCapabilityMinor, 61) __ATTRIBUTE(MultiprocessorCount, 63)
    __ATTRIBUTE(PageableMemoryAccess, 65) __ATTRIBUTE(PciBusId, 67) __ATTRIBUTE(PciDeviceId, 68)
    __ATTRIBUTE(MaxRegistersPerBlock, 71) __ATTRIBUTE(MaxRegistersPerMultiprocessor, 72)
    __ATTRIBUTE(MaxSharedMemoryPerBlock, 74) __ATTRIBUTE(SharedMemPerBlockOptin, 75)
    __ATTRIBUTE(SharedMemPerMultiprocessor, 76) __ATTRIBUTE(TotalConstantMemory, 83)
    __ATTRIBUTE(UnifiedAddressing, 85) __ATTRIBUTE(WarpSize, 87)
    __ATTRIBUTE(MemoryPoolsSupported, 88) __ATTRIBUTE(ClockInstructionRate, 10000)
    __ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, 10002) __ATTRIBUTE(CanUseStreamWaitValue, 10013)
    __ATTRIBUTE(ImageSupport, 10014) __ATTRIBUTE(WallClockRate, 10017)
};

struct hipUUID { char bytes[16]; };
struct hipDeviceArch_t {
    unsigned hasGlobalInt32Atomics : 1, hasGlobalFloatAtomicExch : 1, hasSharedInt32Atomics : 1,
        hasSharedFloatAtomicExch : 1, hasFloatAtomicAdd : 1, hasGlobalInt64Atomics : 1,
        hasSharedInt64Atomics : 1, hasDoubles : 1, hasWarpVote : 1, hasWarpBallot : 1,
        hasWarpShuffle : 1, hasFunnelShift : 1, hasThreadFenceSystem : 1, hasSyncThreadsExt : 1,
        hasSurfaceFuncs : 1, has3dGrid : 1, hasDynamicParallelism : 1;
};
struct hipDeviceProp_t {
    char name[256];
    hipUUID uuid;
    char __luid[12];
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize;
    size_t memPitch;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
    size_t totalConstMem;
    int major, minor;
    size_t textureAlignment, texturePitchAlignment;
    int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory,
        computeMode, __texture_limits[40];
    size_t surfaceAlignment;
    int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
        asyncEngineCount, unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize,
        persistingL2CacheMaxSize, maxThreadsPerMultiProcessor, streamPrioritiesSupported,
        globalL1CacheSupported, localL1CacheSupported;
    size_t sharedMemPerMultiprocessor;
    int regsPerMultiprocessor, managedMemory, isMultiGpuBoard, multiGpuBoardGroupID,
        hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio, pageableMemoryAccess,
        concurrentManagedAccess, computePreemptionSupported, canUseHostPointerForRegisteredMem,
        cooperativeLaunch, cooperativeMultiDeviceLaunch;
    size_t sharedMemPerBlockOptin;
    int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost,
        maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize;
    size_t reservedSharedMemPerBlock;
    int hostRegisterSupported, __interoperation[3], memoryPoolsSupported, __reserved[103];
    char gcnArchName[256];
    size_t maxSharedMemoryPerMultiProcessor;
    int clockInstructionRate;
    hipDeviceArch_t arch;
    char __several_devices[32];
    int isLargeBar, asicRevision;
};

struct hipPointerAttribute_t {
    hipMemoryType type;
    int device;
    void *devicePointer, *hostPointer;
    int isManaged;
    unsigned allocationFlags;
};
struct hipFuncAttributes {
    int binaryVersion, cacheModeCA;
    size_t constSizeBytes, localSizeBytes;
    int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout, ptxVersion;
    size_t sharedSizeBytes;
};

struct hipPitchedPtr { void *ptr; size_t pitch, xsize, ysize; };
struct hipExtent { size_t width, height, depth; };
struct hipPos { size_t x, y, z; };
struct hipMemcpy3DParms {
    hipArray_t srcArray;
    hipPos srcPos;
    hipPitchedPtr srcPtr;
    hipArray_t dstArray;
    hipPos dstPos;
    hipPitchedPtr dstPtr;
    hipExtent extent;
    hipMemcpyKind kind;
};
inline hipExtent make_hipExtent(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline hipPos make_hipPos(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline hipPitchedPtr make_hipPitchedPtr(void *p, size_t pitch, size_t x, size_t y) {
    return {p, pitch, x, y};
}

struct hipHostNodeParams { hipHostFn_t fn; void *userData; };
struct hipKernelNodeParams {
    dim3 blockDim;
    void **extra, *func;
    dim3 gridDim;
    void **kernelParams;
    unsigned sharedMemBytes;
};
struct hipMemsetParams {
    void *dst;
    unsigned elementSize;
    size_t height, pitch;
    unsigned value;
    size_t width;
};
