// Draws numbers with rocRAND, and has rocSPARSE multiply them by a triangle and solve for them.
#include <hip/hip_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <vector>

// The tests have only the libraries, and not their headers.
extern "C" {
int rocrand_create_generator(void **, int), rocrand_generate_uniform(void *, float *, size_t);
int rocsparse_create_handle(void **), rocsparse_create_mat_descr(void **);
int rocsparse_create_mat_info(void **);
#define MATRIX void *descriptor, const float *values, const int *starts, const int *columns
int rocsparse_scsrmv(void *, int, int, int, int, const float *, MATRIX, void *, const float *,
                     const float *, float *);
int rocsparse_scsrsv_buffer_size(void *, int, int, int, MATRIX, void *, size_t *);
int rocsparse_scsrsv_analysis(void *, int, int, int, MATRIX, void *, int, int, void *);
int rocsparse_scsrsv_solve(void *, int, int, int, const float *, MATRIX, void *, const float *,
                           float *, int, void *);
}
#define OK(call) ((call) ? printf("line %d\n", __LINE__), exit(9) : (void)0)
enum { N = 200, PHILOX = 404, AS_IT_IS = 111 };

template <class T> T *uploaded(const std::vector<T> &host) {
    T *device;
    OK(hipMalloc(&device, host.size() * sizeof(T)));
    OK(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice));
    return device;
}

int main() {
    std::vector<float> values, x(N), y(N), solved(N);
    std::vector<int> starts{0}, columns;
    for (int row = 0; row < N; row++) {
        if (row)
            columns.push_back(row / 2), values.push_back(1);
        columns.push_back(row), values.push_back(4), starts.push_back(columns.size());
    }
    float one = 1, zero = 0, *a = uploaded(values), *dx = uploaded(x), *dy = uploaded(y);
    float *dz = uploaded(solved), mean = 0;
    int *s = uploaded(starts), *c = uploaded(columns), count = columns.size();
    void *generator, *handle, *d, *info, *room;
    size_t size;
    OK(rocrand_create_generator(&generator, PHILOX) || rocrand_generate_uniform(generator, dx, N));
    OK(rocsparse_create_handle(&handle) || rocsparse_create_mat_descr(&d));
    OK(rocsparse_create_mat_info(&info));
    OK(rocsparse_scsrmv(handle, AS_IT_IS, N, N, count, &one, d, a, s, c, nullptr, dx, &zero, dy));
    OK(rocsparse_scsrsv_buffer_size(handle, AS_IT_IS, N, count, d, a, s, c, info, &size));
    OK(hipMalloc(&room, size));
    OK(rocsparse_scsrsv_analysis(handle, AS_IT_IS, N, count, d, a, s, c, info, 0, 0, room));
    OK(rocsparse_scsrsv_solve(handle, AS_IT_IS, N, count, &one, d, a, s, c, info, dy, dz, 0, room));
    OK(hipMemcpyDtoH(x.data(), dx, 4 * N) || hipMemcpyDtoH(y.data(), dy, 4 * N));
    OK(hipMemcpyDtoH(solved.data(), dz, 4 * N));
    for (int n = 0; n < N; n++) {
        OK(fabs(y[n] - 4 * x[n] - (n ? x[n / 2] : 0)) > 1e-5 || fabs(solved[n] - x[n]) > 1e-5);
        mean += x[n] / N;
    }
    OK(fabs(mean - 0.5) > 0.1);
}
