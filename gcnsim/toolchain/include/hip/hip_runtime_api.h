// The calls of HIP's runtime, which `gcnsim exec` serves.
#pragma once
#include "hip_version.h"
#include "runtime_types.h"

// A parameter that takes a pointer of any type, where HIP has a template beside each function.
// It is passed as the pointer itself.
struct __any_pointer {
    const void *value;
    template <class _Type> __any_pointer(_Type *p) : value((const void *)p) {}
};
struct __pointer_result {
    void **value;
    template <class _Type> __pointer_result(_Type **p) : value((void **)p) {}
    __pointer_result(decltype(nullptr)) : value() {}
};
// A variable is given as itself, or by its address.
struct __symbol {
    const void *value;
    __symbol(const void *address) : value(address) {}
    template <class _Type> __symbol(const _Type &variable) : value((const void *)&variable) {}
};

#define __CALL extern "C" hipError_t
#define __IN_STREAM hipStream_t = nullptr
#define __BOTH(name, ...) __CALL name(__VA_ARGS__); __CALL name##Async(__VA_ARGS__, __IN_STREAM);

extern "C" const char *hipGetErrorName(hipError_t), *hipGetErrorString(hipError_t);
__CALL hipGetLastError(), hipPeekAtLastError(), hipInit(unsigned);
__CALL hipDriverGetVersion(int *), hipRuntimeGetVersion(int *);

__CALL hipGetDeviceCount(int *), hipGetDevice(int *), hipSetDevice(int), hipDeviceGet(int *, int);
__CALL hipGetDeviceProperties(hipDeviceProp_t *, int) __asm__("hipGetDevicePropertiesR0600");
__CALL hipChooseDevice(int *, const hipDeviceProp_t *);
__CALL hipDeviceGetAttribute(int *, hipDeviceAttribute_t, int), hipDeviceGetName(char *, int, int);
__CALL hipDeviceComputeCapability(int *, int *, int), hipDeviceTotalMem(size_t *, int);
__CALL hipDeviceGetPCIBusId(char *, int, int), hipDeviceGetUuid(hipUUID *, int);
__CALL hipDeviceSynchronize(), hipDeviceReset();
__CALL hipDeviceGetLimit(size_t *, hipLimit_t), hipDeviceSetLimit(hipLimit_t, size_t);
__CALL hipGetDeviceFlags(unsigned *), hipSetDeviceFlags(unsigned);
__CALL hipDeviceSetCacheConfig(hipFuncCache_t), hipDeviceGetCacheConfig(hipFuncCache_t *);
__CALL hipDeviceSetSharedMemConfig(hipSharedMemConfig);
__CALL hipDeviceCanAccessPeer(int *, int, int), hipDeviceEnablePeerAccess(int, unsigned);
__CALL hipDeviceDisablePeerAccess(int);
__CALL hipCtxCreate(hipCtx_t *, unsigned, int), hipCtxDestroy(hipCtx_t), hipCtxSynchronize();

__CALL hipMalloc(__pointer_result, size_t), hipMallocHost(__pointer_result, size_t);
__CALL hipExtMallocWithFlags(__pointer_result, size_t, unsigned);
__CALL hipHostMalloc(__pointer_result, size_t, unsigned = 0);
__CALL hipHostAlloc(__pointer_result, size_t, unsigned = 0);
__CALL hipMallocManaged(__pointer_result, size_t, unsigned = hipMemAttachGlobal);
__CALL hipMallocPitch(__pointer_result, size_t *, size_t, size_t);
__CALL hipMalloc3D(hipPitchedPtr *, hipExtent);
__CALL hipMallocAsync(__pointer_result, size_t, hipStream_t), hipFreeAsync(void *, hipStream_t);
__CALL hipMallocFromPoolAsync(__pointer_result, size_t, hipMemPool_t, hipStream_t);
__CALL hipDeviceGetDefaultMemPool(hipMemPool_t *, int), hipMemPoolTrimTo(hipMemPool_t, size_t);
__CALL hipMemPoolSetAttribute(hipMemPool_t, hipMemPoolAttr, void *);
__CALL hipMemPoolGetAttribute(hipMemPool_t, hipMemPoolAttr, void *);
__CALL hipFree(void *), hipHostFree(void *), hipFreeHost(void *);
__CALL hipHostRegister(void *, size_t, unsigned), hipHostUnregister(void *);
__CALL hipHostGetDevicePointer(__pointer_result, void *, unsigned);
__CALL hipHostGetFlags(unsigned *, void *), hipMemGetInfo(size_t *, size_t *);
__CALL hipPointerGetAttributes(hipPointerAttribute_t *, const void *);
__CALL hipMemGetAddressRange(void **, size_t *, void *);
__CALL hipMemAdvise(const void *, size_t, hipMemoryAdvise, int);
__CALL hipMemPrefetchAsync(const void *, size_t, int, __IN_STREAM);
__CALL hipStreamAttachMemAsync(hipStream_t, void *, size_t = 0, unsigned = hipMemAttachSingle);

__BOTH(hipMemcpy, void *, const void *, size_t, hipMemcpyKind)
__BOTH(hipMemcpyHtoD, void *, const void *, size_t)
__BOTH(hipMemcpyDtoH, void *, const void *, size_t)
__BOTH(hipMemcpyDtoD, void *, const void *, size_t)
__BOTH(hipMemcpyPeer, void *, int, const void *, int, size_t)
__BOTH(hipMemcpy2D, void *, size_t, const void *, size_t, size_t, size_t, hipMemcpyKind)
__BOTH(hipMemcpy3D, const hipMemcpy3DParms *)
__BOTH(hipMemcpyToSymbol, __symbol, const void *, size_t, size_t = 0,
       hipMemcpyKind = hipMemcpyHostToDevice)
__BOTH(hipMemcpyFromSymbol, void *, __symbol, size_t, size_t = 0,
       hipMemcpyKind = hipMemcpyDeviceToHost)
__BOTH(hipMemset, void *, int, size_t)
__BOTH(hipMemsetD8, void *, unsigned char, size_t)
__BOTH(hipMemsetD16, void *, unsigned short, size_t)
__BOTH(hipMemsetD32, void *, int, size_t)
__BOTH(hipMemset2D, void *, size_t, int, size_t, size_t)
__BOTH(hipMemset3D, hipPitchedPtr, int, hipExtent)
__CALL hipMemcpyWithStream(void *, const void *, size_t, hipMemcpyKind, hipStream_t);
__CALL hipGetSymbolAddress(__pointer_result, __symbol), hipGetSymbolSize(size_t *, __symbol);

__CALL hipStreamCreate(hipStream_t *), hipStreamCreateWithFlags(hipStream_t *, unsigned);
__CALL hipStreamCreateWithPriority(hipStream_t *, unsigned, int), hipStreamDestroy(hipStream_t);
__CALL hipDeviceGetStreamPriorityRange(int *, int *), hipStreamGetPriority(hipStream_t, int *);
__CALL hipStreamGetFlags(hipStream_t, unsigned *);
__CALL hipStreamSynchronize(hipStream_t), hipStreamQuery(hipStream_t);
__CALL hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned = 0);
__CALL hipStreamAddCallback(hipStream_t, hipStreamCallback_t, void *, unsigned);
__CALL hipLaunchHostFunc(hipStream_t, hipHostFn_t, void *);
__CALL hipStreamWaitValue32(hipStream_t, void *, uint32_t, unsigned, uint32_t = -1);
__CALL hipStreamWaitValue64(hipStream_t, void *, uint64_t, unsigned, uint64_t = -1);
__CALL hipStreamWriteValue32(hipStream_t, void *, uint32_t, unsigned);
__CALL hipStreamWriteValue64(hipStream_t, void *, uint64_t, unsigned);

__CALL hipEventCreate(hipEvent_t *), hipEventCreateWithFlags(hipEvent_t *, unsigned);
__CALL hipEventRecord(hipEvent_t, __IN_STREAM), hipEventDestroy(hipEvent_t);
__CALL hipEventSynchronize(hipEvent_t), hipEventQuery(hipEvent_t);
__CALL hipEventElapsedTime(float *, hipEvent_t, hipEvent_t);

__CALL hipModuleLoad(hipModule_t *, const char *), hipModuleLoadData(hipModule_t *, const void *);
__CALL hipModuleGetFunction(hipFunction_t *, hipModule_t, const char *);
__CALL hipModuleGetGlobal(void **, size_t *, hipModule_t, const char *);
__CALL hipModuleUnload(hipModule_t);
__CALL hipModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned,
                             unsigned, unsigned, hipStream_t, void **, void **);

__CALL hipFuncGetAttributes(hipFuncAttributes *, __any_pointer);
__CALL hipFuncSetAttribute(__any_pointer, hipFuncAttribute, int);
__CALL hipFuncSetCacheConfig(__any_pointer, hipFuncCache_t);
__CALL hipOccupancyMaxActiveBlocksPerMultiprocessor(int *, __any_pointer, int, size_t);
__CALL hipOccupancyMaxPotentialBlockSize(int *, int *, __any_pointer, size_t = 0, int = 0);
__CALL hipLaunchCooperativeKernel(__any_pointer, dim3, dim3, void **, unsigned = 0, __IN_STREAM);

// The compiler turns <<<>>> into calls of these, and looks up their parameters.
__CALL __hipPushCallConfiguration(dim3, dim3, size_t = 0, __IN_STREAM);
__CALL hipLaunchKernel(const void *, dim3, dim3, void **, size_t = 0, __IN_STREAM);
#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...)                               \
    (kernel)<<<grid, block, shared, stream>>>(__VA_ARGS__)

__CALL hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
__CALL hipStreamEndCapture(hipStream_t, hipGraph_t *);
__CALL hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *);
__CALL hipGraphCreate(hipGraph_t *, unsigned), hipGraphClone(hipGraph_t *, hipGraph_t);
__CALL hipGraphDestroy(hipGraph_t), hipGraphDestroyNode(hipGraphNode_t);
__CALL hipGraphAddDependencies(hipGraph_t, const hipGraphNode_t *, const hipGraphNode_t *, size_t);
__CALL hipGraphGetNodes(hipGraph_t, hipGraphNode_t *, size_t *);
__CALL hipGraphGetRootNodes(hipGraph_t, hipGraphNode_t *, size_t *);
__CALL hipGraphGetEdges(hipGraph_t, hipGraphNode_t *, hipGraphNode_t *, size_t *);
__CALL hipGraphNodeGetType(hipGraphNode_t, hipGraphNodeType *);
__CALL hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, hipGraphNode_t *, char *, size_t);
__CALL hipGraphInstantiateWithFlags(hipGraphExec_t *, hipGraph_t, unsigned long long);
__CALL hipGraphLaunch(hipGraphExec_t, hipStream_t), hipGraphExecDestroy(hipGraphExec_t);
__CALL hipGraphExecUpdate(hipGraphExec_t, hipGraph_t, hipGraphNode_t *, hipGraphExecUpdateResult *);

#define __NEW_NODE hipGraphNode_t *, hipGraph_t, const hipGraphNode_t *, size_t
#define __NODE(kind, variant, ...)                                                                 \
    __CALL hipGraphAdd##kind##Node##variant(__NEW_NODE, __VA_ARGS__);                              \
    __CALL hipGraph##kind##NodeSetParams##variant(hipGraphNode_t, __VA_ARGS__);                    \
    __CALL hipGraphExec##kind##NodeSetParams##variant(hipGraphExec_t, hipGraphNode_t, __VA_ARGS__);
__NODE(Kernel, , const hipKernelNodeParams *)
__NODE(Memcpy, , const hipMemcpy3DParms *)
__NODE(Memcpy, 1D, void *, const void *, size_t, hipMemcpyKind)
__NODE(Memset, , const hipMemsetParams *)
__NODE(Host, , const hipHostNodeParams *)
__CALL hipGraphKernelNodeGetParams(hipGraphNode_t, hipKernelNodeParams *);
__CALL hipGraphAddEmptyNode(__NEW_NODE), hipGraphAddChildGraphNode(__NEW_NODE, hipGraph_t);
__CALL hipGraphAddEventRecordNode(__NEW_NODE, hipEvent_t);
__CALL hipGraphAddEventWaitNode(__NEW_NODE, hipEvent_t);
