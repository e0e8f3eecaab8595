// Instantiates rocPRIM's device-level kernels. Its headers forget to include the first two.
#include <chrono>
#include <iostream>

#include <rocprim/device/device_merge_sort.hpp>
#include <rocprim/device/device_partition.hpp>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

using namespace rocprim;
using namespace rocprim::detail;
using Order = ordered_block_id<unsigned>;

template <class T> void scan(T *x, unsigned n, lookback_scan_state<T> state, Order order) {
    using Config = default_scan_config<908, T>;
    init_lookback_scan_state_kernel<<<1, 1>>>(state, n, order);
    lookback_scan_kernel<false, Config><<<1, 1>>>(x, x, n, T(), plus<T>(), state, n, order);
}

// This function never runs: naming a kernel in it is what makes the compiler emit that kernel.
void instantiate(int *x, long *wide, unsigned *u, bool *flags, size_t *counts, unsigned n) {
    empty_type *none = nullptr;
    scan(x, n, {}, {});
    scan(wide, n, {}, {});

    block_reduce_kernel<true, default_reduce_config<908, int>, int>
        <<<1, 1>>>(x, n, x, 0, plus<int>());

    partition_kernel<select_method::flag, false, default_select_config<908, int, empty_type>>
        <<<1, 1>>>(x, none, flags, x, none, counts, counts, n, empty_type(),
                   lookback_scan_state<unsigned, true>(), n, Order(), empty_type());
    init_lookback_scan_state_kernel<<<1, 1>>>(lookback_scan_state<unsigned, true>(), n, Order());

    fill_digit_counts_kernel<256, 4, 7, false><<<1, 1>>>(u, n, u, n, n, n, n);
    scan_batches_kernel<256, 4, 7><<<1, 1>>>(u, u, n);
    scan_digits_kernel<7><<<1, 1>>>(u);
    sort_and_scatter_kernel<256, 4, 7, false><<<1, 1>>>(u, u, x, x, n, u, u, n, n, n, n);

    block_sort_kernel<256, 4><<<1, 1>>>(x, x, none, none, n, less<int>());
    device_mergepath_partition_kernel<128, 1024><<<1, 1>>>(x, n, n, u, less<int>(), n);
    block_merge_kernel<128, 8><<<1, 1>>>(x, x, none, none, n, n, less<int>(), u);
}
