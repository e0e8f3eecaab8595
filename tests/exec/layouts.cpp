// Reads the device's properties through AMD's own declarations.
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition) (failures += !(condition) && printf("line %d\n", __LINE__))
#define SAME(attribute, field) EXPECT(value_of(hipDeviceAttribute##attribute) == (int)device.field)

static int value_of(hipDeviceAttribute_t attribute) {
    int value = -1;
    return hipDeviceGetAttribute(&value, attribute, 0) ? -1 : value;
}

int main() {
    int failures = 0;
    struct { hipDeviceProp_t device; int guard = 77; } both;
    hipDeviceProp_t &device = both.device;
    memset(&device, 1, sizeof device);
    EXPECT(!hipGetDeviceProperties(&device, 0) && both.guard == 77 && !device.asicRevision);
    EXPECT(!strcmp(device.gcnArchName, "gfx908:sramecc+:xnack-") && device.warpSize == 64);
    EXPECT(device.multiProcessorCount == 120 && device.l2CacheSize == 8 << 20);
    EXPECT(device.totalGlobalMem == 32ul << 30 && device.maxThreadsPerMultiProcessor == 2560);
    EXPECT(device.arch.hasDoubles && device.arch.has3dGrid && !device.arch.hasFunnelShift);
    EXPECT(device.cooperativeLaunch && !device.cooperativeMultiDeviceLaunch);
    EXPECT(device.concurrentManagedAccess && !device.pageableMemoryAccess);
    SAME(ClockRate, clockRate), SAME(CooperativeLaunch, cooperativeLaunch);
    SAME(L2CacheSize, l2CacheSize), SAME(ComputeCapabilityMajor, major);
    SAME(ManagedMemory, managedMemory), SAME(MaxGridDimY, maxGridSize[1]);
    SAME(MaxThreadsPerBlock, maxThreadsPerBlock), SAME(MemoryBusWidth, memoryBusWidth);
    SAME(MemoryClockRate, memoryClockRate), SAME(MultiprocessorCount, multiProcessorCount);
    SAME(PciBusId, pciBusID), SAME(MaxRegistersPerBlock, regsPerBlock);
    SAME(MaxSharedMemoryPerBlock, sharedMemPerBlock), SAME(TextureAlignment, textureAlignment);
    SAME(SharedMemPerBlockOptin, sharedMemPerBlockOptin), SAME(WarpSize, warpSize);
    SAME(MemoryPoolsSupported, memoryPoolsSupported), SAME(EccEnabled, ECCEnabled);
    SAME(HostRegisterSupported, hostRegisterSupported), SAME(AsyncEngineCount, asyncEngineCount);
    SAME(MaxSharedMemoryPerMultiprocessor, maxSharedMemoryPerMultiProcessor);
    SAME(MaxBlocksPerMultiProcessor, maxBlocksPerMultiProcessor);
    SAME(HostNativeAtomicSupported, hostNativeAtomicSupported);
    EXPECT(value_of(hipDeviceAttributeWallClockRate) == 25000);
    EXPECT(value_of(hipDeviceAttributePhysicalMultiProcessorCount) == 120);

    void *memory, *function;
    hipPointerAttribute_t facts;
    EXPECT(!hipMallocManaged(&memory, 8) && !hipPointerGetAttributes(&facts, memory));
    EXPECT(facts.type == hipMemoryTypeManaged);
    EXPECT(!hipGetProcAddress("hipGetDeviceProperties", &function, 600, 0, nullptr));
    EXPECT(function == (void *)hipGetDevicePropertiesR0600);
    EXPECT(hipGetProcAddress("hipNothing", &function, 600, 0, nullptr) && !function);

    char rows[3][4] = {"abc", "def", "ghi"}, *on_device;
    HIP_MEMCPY3D copy = {};
    EXPECT(!hipMalloc(&on_device, 4));
    copy.srcMemoryType = hipMemoryTypeHost, copy.srcHost = rows, copy.srcPitch = 4;
    copy.srcXInBytes = copy.srcY = 1, copy.srcHeight = 3;
    copy.dstMemoryType = hipMemoryTypeDevice, copy.dstDevice = on_device;
    copy.WidthInBytes = copy.Height = copy.dstPitch = copy.dstHeight = 2, copy.Depth = 1;
    EXPECT(!hipDrvMemcpy3D(&copy) && !hipMemcpyDtoH(rows, on_device, 4));
    EXPECT(!memcmp(rows, "efhi", 4));
    return failures;
}
