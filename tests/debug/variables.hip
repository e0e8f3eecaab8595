// Each local but those of the loop is assigned once, so it has one right value wherever it is seen.
#include <hip/hip_runtime.h>

struct Base { short tag; };
struct Body : Base {
    float mass;
    int low : 3, high : 9;
    double place[2];
    const int *from;
};
enum class Colour { red, green = 5 };
__device__ float table[4] = {1.5f, 2.5f, 3.5f, 4.5f};

__device__ inline float halved(float whole) {
    float half = whole / 2;
    return half;  // inlined
}

__device__ __noinline__ float weigh(Body copy, int &calls, float factor) {
    float weight = halved(copy.mass) * factor;
    calls++;
    return weight + copy.place[1];  // called
}

extern "C" __global__ void k(float *out, const int *in, int n) {
    __shared__ float tile[128];
    __shared__ int grid[4][40];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int loaded = in[i];
    long wide = (long)loaded << 33 | i;
    bool is_odd = loaded & 1;
    Colour colour = is_odd ? Colour::green : Colour::red;
    Body body = {{(short)-i}, loaded * 0.5f, -2, i, {1.25, i * 2.0}, in + i};
    float4 vector = make_float4(i, 1, 2, loaded);
    tile[threadIdx.x] = loaded + 0.25f;
    grid[threadIdx.x / 40][threadIdx.x % 40] = -loaded;
    __syncthreads();
    float *neighbour = tile + (threadIdx.x ^ 1);
    int calls = 0;
    float sum = 0;
    for (int step = 0; step < n + is_odd; step++) {
        int doubled = 2 * step + loaded;
        sum += weigh(body, calls, doubled);  // looping
    }
    out[i] = sum + *neighbour + grid[1][n] + table[i % 4] + (int)colour + vector.w + wide % 7;  // last
}
