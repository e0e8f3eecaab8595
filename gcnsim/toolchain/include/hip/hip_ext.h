// AMD's launches that also record events.
#pragma once
#include "hip_runtime.h"

__CALL hipExtLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t, hipEvent_t,
                          hipEvent_t, int);
// This one counts its grid in work-items.
__CALL hipExtModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned,
                                unsigned, size_t, hipStream_t, void **, void **,
                                hipEvent_t = nullptr, hipEvent_t = nullptr, unsigned = 0);

template <class _Type> struct __same { using type = _Type; };

template <class... _Parameters>
void hipExtLaunchKernelGGL(void (*kernel)(_Parameters...), dim3 grid, dim3 block, unsigned shared,
                           hipStream_t stream, hipEvent_t start, hipEvent_t stop, unsigned flags,
                           typename __same<_Parameters>::type... arguments) {
    void *each[] = {(void *)&arguments..., nullptr};
    hipExtLaunchKernel((void *)kernel, grid, block, each, shared, stream, start, stop, flags);
}
