// ROCm's headers take a workgroup's size from the hidden arguments, with one scalar load.
#include <hip/hip_runtime.h>

#define ID (blockIdx.x * __builtin_amdgcn_workgroup_size_x() + threadIdx.x)
#define ROW (blockIdx.y * __builtin_amdgcn_workgroup_size_y() + threadIdx.y)

#if defined(__gfx942__) || defined(__gfx950__)
#define DEVICE_SCOPE "sc1"
#define SYSTEM_SCOPE "sc0 sc1"
#else
#define DEVICE_SCOPE "glc"
#define SYSTEM_SCOPE "glc slc"
#endif
