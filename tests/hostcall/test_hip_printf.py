"""HIP's printf and assert, by hostcall and through the buffer."""

import numpy as np
import pytest

import gcnsim
from gcnsim.device.hostcall import output, printf_buffer
from tests.support.hostcalls import printed_by_c, with_rocm, with_zig

pytestmark = pytest.mark.sampled

CONVERSIONS = r"""
    printf("plain: 100%% \\n żółw\t\n");
    printf("%d %i %u %+d % d %5d|%-5d|%05d %.3d %.0d|\n",
           -1, -2147483647 - 1, -1, 1, 2, 3, 4, -5, 6, 0);
    printf("%o %#o %x %#X %#x\n", 8, 8, -1, 0xabc, 0);
    printf("%hhd %hhu %hd %hx %ld %llu %zu %jd %td\n",
           200, -1, 40000, -1, -1L << 40, -1ULL, 1UL << 33, -2L, -3L);
    printf("%f %.0f %#.0f %10.3f|%-10.3f|%+f %lf\n",
           1.5f, 2.5, 3.0, -0.0, 1e-9, 0.1, 1.7976931348623157e308);
    printf("%e %.2E %g %G %#g %a %.1A\n", 12345.678, 5e-324, 1e-5, 1e20, 1.0, 0.1, 1.96875);
    printf("%f %F %5e %G\n",
           __builtin_inf(), -__builtin_inf(), __builtin_nan(""), __builtin_nan(""));
    printf("%c%3c%-3c|%c|\n", 'a', 'b', 'c', 0);
    printf("%s|%s|%s|%s|%8s|%-8s|%.2s|%d\n", "", "1234", "1234567", "12345678", "a", "b", "xyz", 9);
    printf("%*d|%*d|%.*f|%*.*s|%.*f\n", 4, 1, -4, 2, 2, 0.125, 5, 1, "ab", -1, 0.5);
    printf("%p %20p\n", (void *)0x123456789abcUL, (void *)1);
"""
SOURCE = (
    f'extern "C" __global__ void conversions() {{ {CONVERSIONS} }}'
    + r"""
extern "C" __global__ void strings(const char *text) { printf("<%s>%d\n", text + threadIdx.x, 7); }
extern "C" __global__ void format(const char *text, long a, long b) { printf(text, a, b); }
extern "C" __global__ void ids() {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id % 3) printf("%d\n", id);
}
extern "C" __global__ void counted(int *count) { *count = printf("%5d\n", 1); }
extern "C" __global__ void check(int limit) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    printf("checking %d\n", id);
    assert(id != limit);
}
extern "C" __global__ void race(const char *slow, const char *quick) {
    printf("%s\n", threadIdx.x < 64 ? slow : quick);
    assert(threadIdx.x != 64);
}
extern "C" __global__ void endless() { for (;;) printf("%s\n", "on and on and on and on and on"); }
"""
)
BUILDERS = {"hostcall": with_rocm, "buffered": with_zig}


@pytest.fixture(params=BUILDERS)
def module(request):
    return gcnsim.load(BUILDERS[request.param](SOURCE, version=5))


def c_string(text):
    return np.frombuffer(text + b"\0", np.uint8)


@pytest.mark.parametrize("version", [4, 5, 6])
@pytest.mark.parametrize("kind", BUILDERS)
def test_every_conversion_prints_as_in_c(kind, version):
    module = gcnsim.load(BUILDERS[kind](SOURCE, version=version))
    assert module["conversions"].launch(grid=1, block=1).stdout == printed_by_c(CONVERSIONS)


def test_unoptimised_code_prints():
    source = r'extern "C" __global__ void k() { printf("%s %d\n", "lane", (int)threadIdx.x); }'
    run = gcnsim.load(with_rocm(source, optimisation="-O0"))["k"].launch(grid=1, block=2)
    assert run.stdout == "lane 0\nlane 1\n"


def test_lanes_print_long_strings_of_different_lengths(module):
    text = "".join(chr(33 + n % 90) for n in range(1000))
    run = module["strings"].launch(c_string(text.encode()), grid=1, block=64)
    assert sorted(run.stdout.splitlines()) == sorted(f"<{text[n:]}>7" for n in range(64))


def test_bytes_that_are_not_utf8_stay_visible(module):
    assert module["strings"].launch(c_string(b"\xff"), grid=1, block=1).stdout == "<\\xff>7\n"


def test_a_format_can_come_from_memory_and_n_is_skipped(module):
    assert module["format"].launch(c_string(b"a%nb%lx"), 1, 255, grid=1, block=1).stdout == "abff"


@pytest.mark.parametrize("threads", [1, 4])
def test_every_active_lane_prints_once(module, threads):
    run = module["ids"].launch(grid=12, block=200, threads=threads)
    assert sorted(map(int, run.stdout.split())) == [n for n in range(2400) if n % 3]


def test_one_thread_prints_in_a_repeatable_order(module):
    assert len({module["ids"].launch(grid=4, block=256, threads=1).stdout for _ in range(3)}) == 1


def test_printf_by_hostcall_returns_its_length():
    count = np.zeros(1, np.int32)
    gcnsim.load(with_rocm(SOURCE, version=5))["counted"].launch(count, grid=1, block=1)
    assert count[0] == 6


@pytest.mark.parametrize("threads", [1, 4])
def test_a_failed_assertion_is_in_the_fault(module, threads):
    assert "assertion" not in module["check"].launch(-1, grid=1, block=64).stdout
    with pytest.raises(gcnsim.KernelFault) as caught:
        module["check"].launch(300, grid=8, block=256, threads=threads)
    message = "Device-side assertion `id != limit' failed."
    assert caught.value.kind == "trap"
    assert message in str(caught.value)
    assert message in caught.value.stdout
    assert "checking 300\n" in caught.value.stdout


def test_a_half_written_record_does_not_hide_an_assertion():
    """The first wave is stopped at a different stage of its printf for each length."""
    kernel, lost = gcnsim.load(with_zig(SOURCE, version=5))["race"], set()
    for length in range(2, 1500, 7):
        slow = c_string(b"s" * length)
        with pytest.raises(gcnsim.KernelFault, match="Device-side assertion") as caught:
            kernel.launch(slow, c_string(b"q"), grid=1, block=65, threads=1)
        lines = {line for line in caught.value.stdout.splitlines() if "assertion" not in line}
        assert lines <= {"s" * length, "q"}
        lost.add("s" * length not in lines)
    assert True in lost


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"%y", "invalid conversion '%y'"),
        (b"100%", "invalid conversion '%'"),
        (b"%1$d", "invalid conversion"),
        (b"%d %d %d", "too few arguments"),
        (b"%d %d %s", "too few arguments"),
        (b"%s", "string with no end"),
        (b"%ls", "wide characters"),
        (b"%v2hld", "only OpenCL"),
        (b"%65537d", "width or precision"),
        (b"%." + b"9" * 5000 + b"f", "width or precision"),
        (b"%*d", "width or precision"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_format_is_a_trap(module, text, cause):
    with pytest.raises(gcnsim.KernelFault, match=cause) as caught:
        module["format"].launch(c_string(text), 0x4141414141414141, -1, grid=1, block=1)
    assert caught.value.kind == "trap"


def test_a_full_buffer_is_reported_with_what_fitted(monkeypatch):
    monkeypatch.setattr(printf_buffer, "CAPACITY", 4400)  # a hundred records
    monkeypatch.setattr(printf_buffer, "_spares", [])
    module = gcnsim.load(with_zig(SOURCE, version=5))
    with pytest.raises(gcnsim.KernelFault, match=r"printf buffer .* is full") as caught:
        module["endless"].launch(grid=1, block=1)
    assert caught.value.stdout == "on and on and on and on and on\n" * 100
    assert module["ids"].launch(grid=1, block=2).stdout == "1\n"


def test_endless_output_ends(monkeypatch):
    monkeypatch.setattr(output, "MOST_OUTPUT", 10_000)
    with pytest.raises(gcnsim.KernelFault, match="prints more than"):
        gcnsim.load(with_rocm(SOURCE, version=5))["endless"].launch(grid=2, block=64)
