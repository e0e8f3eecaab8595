// Each program here is a set of cases, of which its first argument names one.
#include <hip/hip_runtime.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? 0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), _exit(9), 0))
#define OK(call) EXPECT((call) == hipSuccess)
#define CASE(name)                                                                                 \
    static void name();                                                                            \
    static int name##_number = add_case(#name, name);                                              \
    static void name()

static struct { const char *name; void (*run)(); } cases[64];
static int case_count;
static int add_case(const char *name, void (*run)()) { return cases[case_count++] = {name, run}, 0; }

int main(int count, char **arguments) {
    for (int n = 0; n < case_count; n++)
        if (!strcmp(cases[n].name, arguments[1]))
            return cases[n].run(), 0;
    return 8;
}

constexpr int N = 256, BYTES = N * sizeof(int);

__global__ void fill(int *out, int first) { out[threadIdx.x] = first + threadIdx.x; }
__global__ void add(int *out, const int *in) { out[threadIdx.x] += in[threadIdx.x]; }

static int *zeros() {
    int *memory;
    OK(hipMalloc(&memory, BYTES));
    OK(hipMemset(memory, 0, BYTES));
    OK(hipDeviceSynchronize());
    return memory;
}

// Says whether element n of some device memory is first + step * n.
static bool holds(const int *memory, int first, int step = 1) {
    int found[N], wrong = 0;
    OK(hipMemcpy(found, memory, BYTES, hipMemcpyDeviceToHost));
    for (int n = 0; n < N; n++)
        wrong += found[n] != first + step * n;
    return !wrong;
}

static hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}
