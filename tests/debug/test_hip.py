"""Templates, methods and arguments, also in a kernel that has been instrumented."""

import functools

import numpy as np
import pytest

import gcnsim
import instrument
from tests.support.kernels import assembly, hip

SOURCE = """\
namespace ns {
__device__ int calls = 5;
struct Sum {
    float total;
    __device__ void add(float x) { total = total * 3 + x; }
};
template <typename T> __device__ __attribute__((noinline)) T twice(T x) {
    Sum sum{(float)x};
    sum.add(threadIdx.x);
    return sum.total + calls;
}
}
template <typename T> __global__ void k(T *out, float scale, unsigned mask, T *other) {
    T x = out[blockIdx.x * 64 + threadIdx.x] * scale;
    out[blockIdx.x * 64 + threadIdx.x] = ns::twice(x) + mask;
}
template __global__ void k(int *, float, unsigned, int *);
template __global__ void k(float *, float, unsigned, float *);
"""
LAUNCH = {"grid": 2, "block": 64}


@functools.cache
def kernel(times_instrumented=0):
    module = hip(SOURCE, "-g")
    for tool in ["block-count", "memory-trace"][:times_instrumented]:
        module = instrument.apply(module, tool, kernels=["k<int>"])
    return module["k<int>"]


def arguments(scale=2):
    return np.arange(128, dtype=np.int32), scale, 0xFFFF_FFFF, 1 << 40


def visits(debugger, location):
    debugger.break_at(location)
    while debugger.resume().reason == "breakpoint":
        yield debugger.wave.number, debugger.backtrace()


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize(
    "location", ["twice", "ns::twice<int>", "add", "ns::Sum::add", "test.hip:9", "test.hip:15"]
)
def test_each_wave_stops_once(location, times):
    with gcnsim.debug(kernel(times), *arguments(), **LAUNCH) as debugger:
        assert [wave for wave, _ in visits(debugger, location)] == [0, 1]


@pytest.mark.parametrize(("times", "suffix"), [(0, ""), (1, ".instrumented")])
def test_a_backtrace_has_the_inlined_calls(times, suffix):
    with gcnsim.debug(kernel(times), *arguments(), **LAUNCH) as debugger:
        _, frames = next(visits(debugger, "add"))
    assert [(frame.function, frame.line) for frame in frames] == [
        ("ns::Sum::add", 5),
        (f"ns::twice<int>{suffix}", 9),
        ("k<int>", 15),
    ]


def test_a_label_is_found_in_the_instrumented_copy():
    original = assembly(
        "s_mov_b32 s2, 2\nagain: s_sub_u32 s2, s2, 1\ns_cbranch_scc0 again\ns_endpgm"
    )
    patched = instrument.apply(original.module, "block-count")["k"]
    with gcnsim.debug(patched, grid=1, block=64) as debugger:
        assert [debugger.wave["s2"] for _ in visits(debugger, "again")] == [2, 1, 0]


@pytest.mark.parametrize("times", [0, 1])
@pytest.mark.parametrize(("pcs", "function"), [("twice", "ns::twice"), ("test.hip:14..14", "k<")])
def test_a_trace_keeps_to_its_function_and_its_lines(pcs, function, times):
    entries = list(gcnsim.trace(kernel(times), *arguments(), **LAUNCH, waves=0, pcs=pcs))
    assert entries
    assert all(entry.location.startswith(function) for entry in entries)
    assert not any("s_endpgm" in entry.text for entry in entries)


@pytest.mark.parametrize(
    ("scale", "expression", "expected"),
    [
        (2, "scale / 4", 0.5),
        (0.1, "scale + 0", float(np.float32(0.1))),
        (2, "mask", 2**32 - 1),
        (2, "other", 1 << 40),
        (2, "ns::calls + 1", 6),
    ],
)
def test_a_value_is_the_one_that_the_kernel_sees(scale, expression, expected):
    with gcnsim.debug(kernel(), *arguments(scale), **LAUNCH) as debugger:
        assert debugger.evaluate(expression) == expected


THREADED = """
__device__ void put(volatile int *p, int n) {
    if (n > 3) p[1] = 7; else p[2] = p[3];
}
__global__ void k(volatile int *p, int n) {
    if (n > 3) p[4] = p[5]; else p[6] = 1;
    put(p, n);
}
"""


@pytest.mark.parametrize("n", [0, 9])
def test_an_inlined_function_is_met_on_every_way_into_it(n):
    with gcnsim.debug(hip(THREADED, "-g")["k"], np.zeros(8, np.int32), n, **LAUNCH) as debugger:
        assert {wave for wave, _ in visits(debugger, "put")} == {0, 1}
