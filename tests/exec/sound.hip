// Sound uses of HIP, which check their own results.
#include "cases.h"
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>
#include <hip/hiprtc.h>

CASE(copies) {
    int host[N], back[N], *a = zeros(), *b = zeros();
    for (int n = 0; n < N; n++)
        host[n] = 3 * n;
    OK(hipMemcpy(a, host, BYTES, hipMemcpyDefault));
    OK(hipMemcpyDtoD(b, a, BYTES));
    add<<<1, N>>>(b, a);
    EXPECT(holds(b, 0, 6));
    OK(hipMemsetD32(a + 1, -7, N - 1));
    OK(hipMemsetD16(a, 0x102, 2));
    OK(hipMemcpyAsync(back, a, BYTES, hipMemcpyDeviceToHost, new_stream(0)));
    EXPECT(back[0] == 0x1020102 && back[1] == -7 && back[N - 1] == -7);
    EXPECT(hipMemcpy(a, host, BYTES, (hipMemcpyKind)7) == hipErrorInvalidMemcpyDirection);
    OK(hipFree(a));
    OK(hipFree(nullptr));
}

CASE(boxes) {
    char host[4][5][6], back[4][5][6] = {};
    for (int n = 0; n < 120; n++)
        (&host[0][0][0])[n] = n;
    hipPitchedPtr device;
    OK(hipMalloc3D(&device, make_hipExtent(6, 5, 4)));
    OK(hipMemset3D(device, 99, make_hipExtent(6, 5, 4)));
    hipMemcpy3DParms in = {}, out = {};
    in.srcPtr = make_hipPitchedPtr(host, 6, 6, 5), in.dstPtr = out.srcPtr = device;
    in.srcPos = make_hipPos(1, 1, 1), in.dstPos = make_hipPos(2, 0, 2);
    in.extent = make_hipExtent(3, 2, 2), in.kind = out.kind = hipMemcpyDefault;
    out.dstPtr = make_hipPitchedPtr(back, 6, 6, 5), out.extent = make_hipExtent(6, 5, 4);
    OK(hipMemcpy3D(&in));
    OK(hipMemcpy3D(&out));
    for (int n = 0; n < 120; n++) {
        int z = n / 30, y = n / 6 % 5, x = n % 6;
        bool was_copied = z >= 2 && y < 2 && x >= 2 && x < 5;
        EXPECT(back[z][y][x] == (was_copied ? host[z - 1][y + 1][x - 1] : 99));
    }
    OK(hipMemset2D(device.ptr, device.pitch, 1, 2, 3));
    OK(hipMemcpy2D(back, 6, device.ptr, device.pitch, 3, 4, hipMemcpyDeviceToHost));
    EXPECT(back[0][2][1] == 1 && back[0][2][2] == 99 && back[0][3][0] == 99);
}

__global__ void through_table(int **table, int count) {
    for (int n = threadIdx.x; n < count; n += blockDim.x)
        *table[n] += n;
}

CASE(pointers_in_memory) {
    int **table, *cells[100], found;
    OK(hipMallocManaged(&table, sizeof cells));
    for (int n = 0; n < 100; n++)
        table[n] = cells[n] = zeros();
    through_table<<<1, 64>>>(table, 3);
    through_table<<<1, 64>>>(table, 100);
    OK(hipMemcpyDtoH(&found, cells[2], sizeof found));
    EXPECT(found == 4);
    OK(hipMemcpyDtoH(&found, cells[99], sizeof found));
    EXPECT(found == 99);
}

CASE(host_memory) {
    int *pinned, *managed, *mapped, own[N + 1] = {};
    OK(hipHostMalloc(&pinned, BYTES, hipHostMallocMapped));
    OK(hipMallocManaged(&managed, BYTES));
    OK(hipHostRegister(own, BYTES, hipHostRegisterMapped));
    OK(hipHostGetDevicePointer((void **)&mapped, own, 0));
    own[5] = 1000, managed[5] = 0;
    fill<<<1, N>>>(pinned, 1);
    add<<<1, N>>>(mapped, pinned);
    fill<<<1, N>>>(managed, 7);
    own[N] = 42;
    OK(hipDeviceSynchronize());
    EXPECT(pinned[5] == 6 && own[5] == 1006 && own[N] == 42 && managed[5] == 12);
    hipPointerAttribute_t facts;
    OK(hipPointerGetAttributes(&facts, managed + 1));
    EXPECT(facts.isManaged && facts.hostPointer == managed + 1);
    EXPECT(hipHostRegister(own, BYTES, 0) == hipErrorHostMemoryAlreadyRegistered);
    OK(hipHostUnregister(own));
    OK(hipHostFree(pinned));
}

__device__ int counter = 5;
__constant__ int weights[4];
__managed__ int total = 100;
__global__ void weigh() { total += counter += weights[2]; }

CASE(variables) {
    int given[2] = {10, 20}, found, *address;
    size_t size;
    OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), given, sizeof given, sizeof(int)));
    total++;
    weigh<<<1, 1>>>();
    OK(hipMemcpyFromSymbol(&found, HIP_SYMBOL(counter), sizeof found));
    EXPECT(found == 25 && total == 126);
    OK(hipGetSymbolSize(&size, HIP_SYMBOL(weights)));
    OK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(counter)));
    fill<<<1, 1>>>(address, 77);
    OK(hipMemcpy(&found, address, sizeof found, hipMemcpyDeviceToHost));
    EXPECT(size == 16 && found == 77);
    OK(hipDeviceReset());
    OK(hipMemcpyFromSymbol(&found, HIP_SYMBOL(counter), sizeof found));
    EXPECT(found == 5);
}

__global__ __launch_bounds__(128) void with_lds(int *out) {
    __shared__ int table[4096];
    table[out[0]] = 1;
    __syncthreads();
    out[1] = table[out[2]];
}

CASE(properties) {
    hipDeviceProp_t device;
    hipFuncAttributes kernel;
    int count, value, grid, block;
    OK(hipGetDeviceProperties(&device, 0));
    OK(hipGetDeviceCount(&count));
    OK(hipDeviceGetAttribute(&value, hipDeviceAttributeMultiprocessorCount, 0));
    EXPECT(count == 1 && value == device.multiProcessorCount && device.cooperativeLaunch);
    EXPECT(device.managedMemory && device.concurrentManagedAccess && device.arch.has3dGrid);
    OK(hipFuncGetAttributes(&kernel, (void *)with_lds));
    EXPECT(kernel.sharedSizeBytes == 16384 && kernel.maxThreadsPerBlock == 128);
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&value, with_lds, 64, 16384));
    EXPECT(value == device.maxSharedMemoryPerMultiProcessor / 32768);
    OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, with_lds, 0, 0));
    EXPECT(block == 128 && grid == 4 * device.multiProcessorCount);
    printf("%s, %s, %d, %zu\n", device.name, device.gcnArchName, device.multiProcessorCount,
           device.totalGlobalMem >> 30);
}

CASE(errors) {
    void *memory;
    EXPECT(hipSetDevice(1) == hipErrorInvalidDevice);
    EXPECT(hipPeekAtLastError() == hipErrorInvalidDevice);
    EXPECT(!strcmp(hipGetErrorName(hipGetLastError()), "hipErrorInvalidDevice"));
    OK(hipGetLastError());
    EXPECT(hipMalloc(&memory, 1ul << 50) == hipErrorOutOfMemory && !memory);
    memory = &memory;
    EXPECT(hipHostMalloc(&memory, 8, 3u << 30) == hipErrorInvalidValue && !memory);
    hipPitchedPtr wild = {zeros(), 1ul << 46, 4, 4};
    EXPECT(hipMemset3D(wild, 0, {4, 4, 4}) == hipErrorInvalidValue);
    EXPECT(hipGetDeviceCount((int *)8) == hipErrorInvalidValue);
    fill<<<1, 2048>>>(nullptr, 0);
    EXPECT(hipGetLastError() == hipErrorInvalidConfiguration);
    with_lds<<<1, 256>>>(nullptr);
    EXPECT(hipGetLastError() == hipErrorLaunchFailure);
    OK(hipDeviceSynchronize());
}

CASE(hidden_device) {
    int count = 1;
    void *memory;
    setenv("HIP_VISIBLE_DEVICES", "-1", 1);
    EXPECT(hipGetDeviceCount(&count) == hipErrorNoDevice && !count);
    EXPECT(hipSetDevice(0) == hipErrorNoDevice && hipMalloc(&memory, 4) == hipErrorNoDevice);
    EXPECT(!strcmp(hipGetErrorName(hipGetLastError()), "hipErrorNoDevice"));
}

static void note(hipStream_t, hipError_t status, void *cell) { *(int *)cell *= 2 + status; }

CASE(streams) {
    hipStream_t first = new_stream(), second = new_stream();
    hipEvent_t start, filled;
    int *a = zeros(), *b = zeros(), *pinned;
    float milliseconds;
    OK(hipHostMalloc(&pinned, BYTES));
    OK(hipEventCreate(&start));
    OK(hipEventCreate(&filled));
    OK(hipEventRecord(start, first));
    fill<<<1, N, 0, first>>>(a, 4);
    OK(hipEventRecord(filled, first));
    OK(hipStreamWaitEvent(second, filled, 0));
    hipExtLaunchKernelGGL(add, dim3(1), dim3(N), 0, second, nullptr, nullptr, 0, b, (const int *)a);
    OK(hipMemcpyAsync(pinned, b, BYTES, hipMemcpyDeviceToHost, second));
    OK(hipStreamAddCallback(second, note, pinned, 0));
    while (hipStreamQuery(second) == hipErrorNotReady) {}
    OK(hipEventElapsedTime(&milliseconds, start, filled));
    EXPECT(pinned[0] == 8 && pinned[1] == 5 && milliseconds > 0);
    fill<<<1, N, 0, first>>>(b, 0); // the host has seen the other stream finish
    OK(hipStreamDestroy(first));
    fill<<<1, N, 0, new_stream(0)>>>(a, 1); // this one takes turns with the null stream
    add<<<1, N>>>(b, a);
    EXPECT(holds(b, 1, 2));
    printf("%.6f\n", milliseconds);
}

__global__ void await(volatile int *flag, const volatile int *data, int *out) {
    while (!*flag) {}
    __threadfence_system();
    *out = *data;
}
__global__ void signal(volatile int *flag, int *data) {
    *data = 31;
    __threadfence_system();
    *flag = 1;
}

CASE(waiting_for_a_stream) {
    int *flag = zeros(), *data = zeros(), *out = zeros(), found;
    await<<<1, 1, 0, new_stream()>>>(flag, data, out);
    usleep(200000);
    hipStream_t other = new_stream();
    signal<<<1, 1, 0, other>>>(flag, data);
    OK(hipDeviceSynchronize());
    OK(hipMemcpyDtoH(&found, out, sizeof found));
    EXPECT(found == 31);
}

__global__ void await_then_add(volatile int *flag, int *out, const int *in) {
    while (!*flag) {}
    __threadfence();
    out[threadIdx.x] += in[threadIdx.x];
}

CASE(data_behind_a_flag) {
    int *flag = zeros(), *data = zeros(), *out = zeros();
    hipStream_t producer = new_stream(), consumer = new_stream();
    await_then_add<<<1, N, 0, consumer>>>(flag, out, data);
    add<<<1, N, 0, consumer>>>(out, data);
    fill<<<1, N, 0, producer>>>(data, 0);
    OK(hipMemsetAsync(flag, 1, 4, producer));
    OK(hipDeviceSynchronize());
    EXPECT(holds(out, 0, 2));
}

CASE(waiting_for_the_host) {
    static int own[4];
    int *pinned;
    OK(hipHostMalloc(&pinned, BYTES));
    OK(hipHostRegister(own, sizeof own, 0));
    memset(pinned, 0, BYTES);
    int *both[] = {pinned, own};
    for (volatile int *cells : both) {
        await<<<1, 1>>>(cells, cells + 1, (int *)cells + 2);
        usleep(200000);
        EXPECT(hipStreamQuery(nullptr) == hipErrorNotReady);
        cells[1] = 12, cells[0] = 1;
        OK(hipDeviceSynchronize());
        EXPECT(cells[2] == 12);
    }
    OK(hipStreamWaitValue32(nullptr, pinned + 8, 3, hipStreamWaitValueGte, -1));
    OK(hipStreamWriteValue32(nullptr, pinned + 9, 44, 0));
    usleep(50000);
    EXPECT(!pinned[9]);
    pinned[8] = 5;
    OK(hipDeviceSynchronize());
    EXPECT(pinned[9] == 44);
}

CASE(streams_on_parts_of_one_array) {
    int *whole = zeros(), *bins = zeros();
    for (int part = 0; part < 4; part++) {
        hipStream_t stream = new_stream();
        OK(hipMemsetAsync(whole + 63 * part, 0, 63 * sizeof(int), stream));
        fill<<<1, 63, 0, stream>>>(whole + 63 * part, 63 * part);
    }
    fill<<<1, 4>>>(whole + 252, 252);
    OK(hipDeviceSynchronize());
    EXPECT(holds(whole, 0));
    hipStream_t stream = new_stream();
    OK(hipMallocAsync((void **)&bins, BYTES, stream));
    fill<<<1, N, 0, stream>>>(bins, 0);
    OK(hipFreeAsync(bins, stream));
}

static void increase(void *cell) { ++*(int *)cell; }

CASE(graphs) {
    hipStream_t origin = new_stream(), branch = new_stream();
    hipEvent_t fork, join;
    hipGraph_t graph;
    hipGraphExec_t executable;
    hipGraphNode_t nodes[4], last;
    int *a = zeros(), *b = zeros(), back[N], calls = 0, first = 50;
    size_t count = 4;
    OK(hipEventCreate(&fork));
    OK(hipEventCreate(&join));
    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    OK(hipEventRecord(fork, origin));
    OK(hipStreamWaitEvent(branch, fork, 0));
    fill<<<1, N, 0, origin>>>(a, 1);
    fill<<<1, N, 0, branch>>>(b, 10);
    OK(hipEventRecord(join, branch));
    OK(hipStreamWaitEvent(origin, join, 0));
    add<<<1, N, 0, origin>>>(a, b);
    OK(hipMemcpyAsync(back, a, BYTES, hipMemcpyDeviceToHost, origin));
    OK(hipStreamEndCapture(origin, &graph));
    EXPECT(holds(a, 0, 0));
    OK(hipGraphGetNodes(graph, nodes, &count));
    hipHostNodeParams callback = {increase, &calls};
    OK(hipGraphAddHostNode(&last, graph, nodes + 3, 1, &callback));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, origin));
    OK(hipStreamSynchronize(origin));
    EXPECT(count == 4 && back[3] == 17 && calls == 1);

    hipKernelNodeParams launch;
    OK(hipGraphKernelNodeGetParams(nodes[0], &launch));
    EXPECT(*(int *)launch.kernelParams[1] == 1 && launch.blockDim.x == N);
    launch.kernelParams[1] = &first;
    OK(hipGraphExecKernelNodeSetParams(executable, nodes[0], &launch));
    first = 0; // the node has a copy
    OK(hipGraphLaunch(executable, branch));
    OK(hipStreamSynchronize(branch));
    EXPECT(back[3] == 66 && calls == 2);

    OK(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    EXPECT(hipStreamSynchronize(origin) == hipErrorStreamCaptureUnsupported);
    EXPECT(hipStreamEndCapture(origin, &graph) == hipErrorStreamCaptureInvalidated);
}

namespace cg = cooperative_groups;
__global__ void rotate(int *a, int *b, int rounds) {
    cg::grid_group grid = cg::this_grid();
    int self = grid.thread_rank();
    for (int round = 0; round < rounds; round++) {
        b[self] = a[(self + 64) % N] + grid.is_valid();
        grid.sync();
        a[self] = b[(self + N - 64) % N];
        grid.sync();
    }
}

CASE(cooperative) {
    int *a = zeros(), *b = zeros(), rounds = 3;
    void *arguments[] = {&a, &b, &rounds};
    fill<<<1, N>>>(a, 0);
    OK(hipLaunchCooperativeKernel((void *)rotate, dim3(2), dim3(128), arguments, 0, nullptr));
    OK(hipLaunchCooperativeKernel((void *)rotate, dim3(4), dim3(64), arguments, 0, nullptr));
    EXPECT(holds(a, 6));
    EXPECT(hipLaunchCooperativeKernel((void *)rotate, dim3(99999), dim3(64), arguments, 0, 0) ==
           hipErrorCooperativeLaunchTooLarge);
}

CASE(compiling) {
    const char *source = "#include \"step.h\"\n"
                         "template <int n> __global__ void set(int *p) { p[threadIdx.x] = n*STEP; }";
    const char *header = "#define STEP SCALE", *name = "step.h", *option = "-DSCALE=7", *symbol;
    hiprtcProgram program;
    hipModule_t module;
    hipFunction_t function;
    size_t size;
    int *out = zeros();
    EXPECT(!hiprtcCreateProgram(&program, source, "set.cu", 1, &header, &name));
    EXPECT(!hiprtcAddNameExpression(program, "set<3>"));
    EXPECT(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_ERROR_COMPILATION);
    EXPECT(!hiprtcGetProgramLogSize(program, &size));
    char *text = (char *)malloc(size);
    EXPECT(!hiprtcGetProgramLog(program, text) && strstr(text, "SCALE"));
    EXPECT(!hiprtcCompileProgram(program, 1, &option));
    EXPECT(!hiprtcGetLoweredName(program, "set<3>", &symbol) && !hiprtcGetCodeSize(program, &size));
    EXPECT(!hiprtcGetCode(program, text = (char *)malloc(size)));
    OK(hipModuleLoadData(&module, text));
    EXPECT(hipModuleGetFunction(&function, module, "other") == hipErrorNotFound);
    OK(hipModuleGetFunction(&function, module, symbol));
    size = sizeof out;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &out, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    OK(hipExtModuleLaunchKernel(function, N, 1, 1, N, 1, 1, 0, nullptr, nullptr, extra));
    OK(hipModuleUnload(module));
    EXPECT(holds(out, 21, 0));
}

__global__ void read_clock(long long *time) { *time = clock64(); }

CASE(clock_goes_on) {
    long long *times;
    OK(hipHostMalloc(&times, 2 * sizeof *times));
    read_clock<<<1, 1>>>(times);
    read_clock<<<1, 1>>>(times + 1);
    OK(hipDeviceSynchronize());
    EXPECT(times[1] > times[0]);
}

__global__ void greet(int n) { printf("kernel %d\n", n); }

CASE(printing) {
    printf("before\n");
    greet<<<1, 1>>>(1);
    OK(hipDeviceSynchronize());
    printf("after\n");
    EXPECT(!fflush(stdout) && dup2(2, 1) == 1);
    greet<<<1, 1>>>(2); // which only the program's end waits for
}

__global__ void keep(int **blocks) { *(blocks[threadIdx.x] = new int[1 + threadIdx.x]) = 3; }
__global__ void release(int **blocks, int *out) {
    out[threadIdx.x] = *blocks[threadIdx.x] + threadIdx.x;
    delete[] blocks[threadIdx.x];
}

CASE(heap) {
    int **blocks, *out = zeros();
    OK(hipMalloc(&blocks, N * sizeof *blocks));
    keep<<<1, N>>>(blocks);
    release<<<1, N>>>(blocks, out);
    EXPECT(holds(out, 3));
}

static void *work(void *first) {
    int *out = zeros();
    for (int round = 0; round < 20; round++)
        fill<<<1, N, 0, hipStreamPerThread>>>(out, (long)first + round);
    OK(hipStreamSynchronize(hipStreamPerThread));
    EXPECT(holds(out, (long)first + 19));
    return nullptr;
}

CASE(threads_and_fork) {
    pthread_t threads[4];
    for (long n = 0; n < 4; n++)
        pthread_create(&threads[n], nullptr, work, (void *)(100 * n));
    for (pthread_t each : threads)
        pthread_join(each, nullptr);
    int status;
    if (!fork())
        work(nullptr), weigh<<<1, 1>>>(), exit(hipDeviceSynchronize());
    work((void *)7);
    EXPECT(wait(&status) > 0 && !status && total == 105);
}

static struct AtExit {
    int *memory = nullptr;
    ~AtExit() { memory && (fill<<<1, N>>>(memory, 2), EXPECT(holds(memory, 2)), puts("late")); }
} at_exit;

CASE(static_destructor) { at_exit.memory = zeros(); }
