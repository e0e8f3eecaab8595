// As in the measured kernels, each `tile` lies in global memory, at one address for all workgroups.
#include "ids.h"

typedef float floats __attribute__((ext_vector_type(4)));
#define WIDTH __builtin_amdgcn_workgroup_size_x()

extern "C" __global__ void bodies(const floats *places, floats *tile, floats *pulls, int tiles) {
    floats own = places[ID];
    float x = 0, y = 0, z = 0;
    for (int n = 0; n < tiles; n++) {
        tile[threadIdx.x] = places[n * WIDTH + threadIdx.x];
        __syncthreads();
        for (unsigned other = 0; other < WIDTH; other++) {
            floats body = tile[other];
            float dx = body.x - own.x, dy = body.y - own.y, dz = body.z - own.z;
            float nearness = 1 / __builtin_sqrtf(dx * dx + dy * dy + dz * dz + 50);
            float pull = body.w * (nearness * nearness * nearness);
            x += pull * dx, y += pull * dy, z += pull * dz;
        }
        __syncthreads();
    }
    pulls[ID] = floats{x, y, z, own.w};
}

// Each work-item makes four rows of four floats. `pitch` counts those fours.
extern "C" __global__ void product(const floats *a, const floats *b, floats *c, floats *tile,
                                   int pitch, int tiles) {
    floats sums[4] = {};
    int column = ID, first = 4 * threadIdx.y, width = WIDTH;
    for (int n = 0; n < tiles; n++) {
        for (int row = first; row < first + 4; row++)
            tile[row * width + threadIdx.x] = a[row * pitch + n * width + threadIdx.x];
        __syncthreads();
        for (int step = 0; step < width; step++) {
            floats right[4];
            for (int k = 0; k < 4; k++) right[k] = b[(4 * (n * width + step) + k) * pitch + column];
            for (int row = 0; row < 4; row++) {
                floats left = tile[(first + row) * width + step];
                sums[row] +=
                    left.x * right[0] + left.y * right[1] + left.z * right[2] + left.w * right[3];
            }
        }
        __syncthreads();
    }
    for (int row = 0; row < 4; row++) c[(4 * ROW + row) * pitch + column] = sums[row];
}

// Workgroups go along the diagonals, and each turns 64 x 64 floats through LDS.
extern "C" __global__ void transpose(const float *__restrict__ source, float *__restrict__ target,
                                     unsigned pitch) {
    extern __shared__ floats square[];
    unsigned x = threadIdx.x, y = threadIdx.y, width = WIDTH;
    unsigned top = blockIdx.x * width, left = (blockIdx.x + blockIdx.y) % (pitch / 16) * width;
    for (int n = 0; n < 4; n++)
        square[(4 * y + n) * width + x] = ((floats *)source)[(4 * (top + y) + n) * pitch + left + x];
    __syncthreads();
    floats rows[4];
    for (int n = 0; n < 4; n++) rows[n] = square[(4 * x + n) * width + y];
    for (int n = 0; n < 4; n++)
        ((floats *)target)[(4 * (left + y) + n) * pitch + top + x] =
            floats{rows[0][n], rows[1][n], rows[2][n], rows[3][n]};
}
