// Mistakes. A comment marks each line that the report must name.
#include "cases.h"
#include <fcntl.h>
#include <hip/hip_cooperative_groups.h>
#include <signal.h>

__global__ void copy(int *out, const int *in) {
    out[threadIdx.x] = in[threadIdx.x]; // never_written freed_in_kernel host_pointer stream_race
}

CASE(never_written) {
    int *fresh, *out = zeros();
    hipMalloc(&fresh, BYTES); // never_written
    for (int n = 0; n < 3; n++)
        copy<<<1, N>>>(out, fresh); // never_written
}

CASE(never_written_copied) {
    int *fresh, *twin, host[N];
    hipMalloc(&fresh, BYTES);
    hipMalloc(&twin, BYTES); // never_written_copied
    hipMemcpy(twin, fresh, BYTES, hipMemcpyDeviceToDevice);
    OK(hipMemcpy(host, twin, BYTES, hipMemcpyDeviceToHost)); // never_written_copied
}

CASE(freed_in_kernel) {
    int *gone, *out = zeros();
    hipMalloc(&gone, BYTES); // freed_in_kernel
    hipFree(gone);           // freed_in_kernel
    copy<<<1, N>>>(out, gone);
    EXPECT(hipDeviceSynchronize() == hipErrorIllegalAddress);
    EXPECT(hipMalloc(&gone, 4) == hipErrorIllegalAddress);
    EXPECT(hipGetLastError() == hipErrorIllegalAddress && hipGetLastError());
    OK(hipDeviceReset());
    fill<<<1, N>>>(out = zeros(), 0);
    EXPECT(holds(out, 0));
}

CASE(freed_in_copy) {
    int *gone = zeros(), host[N];
    hipFree(gone);                                                                  // freed_in_copy
    EXPECT(hipMemcpy(host, gone, BYTES, hipMemcpyDefault) == hipErrorInvalidValue); // freed_in_copy
}

CASE(double_free) {
    int *memory = zeros();
    hipFree(memory);                                 // double_free
    EXPECT(hipFree(memory) == hipErrorInvalidValue); // double_free
}

CASE(long_copy) {
    int *memory, host[N + 1] = {};
    hipMalloc(&memory, BYTES);                                                   // long_copy
    EXPECT(hipMemcpy(memory, host, sizeof host, hipMemcpyHostToDevice) != hipSuccess); // long_copy
}

CASE(host_pointer) {
    int host[N] = {};
    copy<<<1, N>>>(zeros(), host); // host_pointer
}

CASE(stream_race) {
    int *data = zeros(), *out = zeros();
    hipStream_t first = new_stream(), second = new_stream();
    fill<<<1, N, 0, first>>>(data, 0);    // stream_race
    copy<<<1, N, 0, second>>>(out, data); // stream_race
}

CASE(race_with_a_copy) {
    int *data = zeros(), host[N];
    fill<<<1, N, 0, new_stream()>>>(data, 0);                  // race_with_a_copy
    usleep(100000);                                            // time orders nothing
    hipMemcpy(host, data + N - 1, 4, hipMemcpyDeviceToHost);   // race_with_a_copy
}

CASE(race_in_a_graph) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    hipGraphNode_t node;
    hipMemsetParams clear = {zeros(), 4, 1, BYTES, 0, N};
    hipGraphCreate(&graph, 0);
    hipGraphAddMemsetNode(&node, graph, nullptr, 0, &clear); // race_in_a_graph
    hipGraphAddMemsetNode(&node, graph, nullptr, 0, &clear); // race_in_a_graph
    hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
    hipGraphLaunch(executable, nullptr);
}

__global__ void spin(volatile int *flag) {
    while (!*flag) {} // deadlock
}

CASE(deadlock) {
    spin<<<1, 1, 0, new_stream()>>>(zeros());
    EXPECT(hipDeviceSynchronize() == hipErrorLaunchTimeOut);
}

__global__ void insist(int n) { assert(n == 1); }

CASE(assertion) {
    insist<<<1, 1>>>(2); // assertion
    EXPECT(hipDeviceSynchronize() == hipErrorAssert);
}

__global__ void overrun(int *out, int n) {
    volatile int *block = (int *)malloc(n * sizeof(int)); // heap_overrun
    block[n] = 1;                                         // heap_overrun
    free((int *)block);
}

CASE(heap_overrun) { overrun<<<1, 1>>>(zeros(), 5); }

__global__ void shift(int *data) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    data[grid.thread_rank()] = 1;
    grid.sync();
    data[grid.thread_rank()] += data[(grid.thread_rank() + 64) % N]; // race_after_a_grid_barrier
}

CASE(race_after_a_grid_barrier) {
    int *data = zeros();
    void *arguments[] = {&data};
    OK(hipLaunchCooperativeKernel((void *)shift, dim3(4), dim3(64), arguments, 0, nullptr));
}

CASE(leak) {
    int *memory;
    for (volatile int n = 0; n < 3; n = n + 1)
        hipMalloc(&memory, 100); // leak
}

extern "C" hipError_t unbuilt(void *, void *) __asm__("hipIpcGetMemHandle");
CASE(unsupported) { EXPECT(unbuilt(nullptr, zeros()) == hipErrorNotSupported); } // unsupported

CASE(own_status) { hipFree(&case_count), exit(7); }
CASE(crash) { *(volatile int *)zeros() = 1; }

CASE(killed_while_running) {
    spin<<<1, 1>>>(zeros());
    usleep(300000);
    raise(SIGKILL);
}

CASE(waits_for_ever) {
    spin<<<1, 1>>>(zeros());
    printf("%d\n", getpid()), fflush(stdout);
    pause();
}

static void write_to_sockets(int first, int last) {
    char noise[4096];
    memset(noise, 0x5a, sizeof noise);
    for (int fd = first; fd <= last; fd++)
        if (fcntl(fd, F_GET_SEALS) < 0)
            (void)!write(fd, noise, sizeof noise);
    pause();
}

CASE(nonsense_at_the_door) {
    int fd = atoi(getenv("GCNSIM_CHANNEL"));
    write_to_sockets(fd, fd);
}

CASE(nonsense_in_a_call) {
    int before = dup(0);
    close(before), zeros();
    write_to_sockets(before + 1, before + 4);
}
