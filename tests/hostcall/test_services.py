"""Python functions as services, and kernels that break the protocol."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import gcnsim
from tests.support.hostcalls import PROTOCOL, with_rocm, with_zig

pytestmark = pytest.mark.sampled

SOURCE = (
    PROTOCOL
    + r"""
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
extern "C" __global__ void odd_lanes(reply *replies) {
    if (ID % 2) replies[ID] = __ockl_hostcall_preview(9, ID, 1, 2, 3, 4, 5, 6, -1);
}
extern "C" __global__ void send(unsigned service, u64 a, u64 b, u64 c) {
    __ockl_hostcall_preview(service, a, b, c, 0, 0, 0, 0, 0);
}
extern "C" __global__ void rendezvous(unsigned *arrived) {
    __ockl_hostcall_preview(9, ID, 0, 0, 0, 0, 0, 0, 0);
    if (threadIdx.x == 0) atomicAdd(arrived, 1);
    while (__atomic_load_n(arrived, __ATOMIC_RELAXED) < gridDim.x) __builtin_amdgcn_s_sleep(1);
}
// Makes packet 1 by hand, and never rings the doorbell.
extern "C" __global__ void forge(u64 top, u64 next, u64 service_and_control) {
    volatile u64 *root = HIDDEN[10], *header = (u64 *)root[0] + 3;
    header[0] = next, header[1] = 1, header[2] = service_and_control;
    root[4] = top;
    while (header[2] >> 32) {}
}
// The first wave makes the packet, and the second rings for it.
extern "C" __global__ void forge_and_ring(u64 service_and_control) {
    volatile u64 *root = HIDDEN[10], *header = (u64 *)root[0] + 3;
    if (threadIdx.x == 0)
        header[0] = 0, header[1] = 1, header[2] = service_and_control, root[4] = 1;
    __syncthreads();
    if (threadIdx.x == 64) __builtin_amdgcn_s_sendmsg(1, 0);
    while (threadIdx.x == 0 && header[2] >> 32) __builtin_amdgcn_s_sleep(1);
}
extern "C" __global__ void one_bad_call(unsigned culprit) {
    __ockl_hostcall_preview(2, 2 << 5 | (ID == culprit ? 7 : 3), 0, 0, 0, 0, 0, 0, 0);
}
extern "C" __global__ void scribble(const u64 *noise, int first, int count) {
    for (int n = 0; n < count; n++) HIDDEN[10][first + n] = noise[n];
    printf("%s %d\n", "after", 1);
}
"""
)
RECORDS = r"""
extern "C" __global__ void record(const unsigned *dwords, unsigned bytes) {
    if (!dwords) printf("%d", 1);
    auto to = (unsigned *)__printf_alloc(bytes);
    for (unsigned n = 0; n < bytes / 4; n++) to[n] = dwords[n];
}
"""
READY = 1 << 32


@pytest.fixture
def module():
    return gcnsim.load(with_rocm(SOURCE))


def replies_to(module, function, grid=1, block=2, **options):
    replies = np.full((grid * block, 2), 77, np.uint64)
    module["odd_lanes"].launch(replies, grid=grid, block=block, services={9: function}, **options)
    return replies.tolist()


@pytest.mark.parametrize("version", [4, 5, 6])
def test_each_active_lane_is_one_call(version):
    calls = []
    module = gcnsim.load(with_rocm(SOURCE, version))
    replies_to(module, lambda *words: calls.append(words), block=64)
    assert calls == [(lane, 1, 2, 3, 4, 5, 6, 2**64 - 1) for lane in range(1, 64, 2)]


@pytest.mark.parametrize(
    ("result", "reply"),
    [(None, [0, 0]), (5, [5, 0]), ((5,), [5, 0]), ([np.int8(-1), 2**64 - 1], [2**64 - 1] * 2)],
)
def test_the_result_reaches_the_lane(module, result, reply):
    assert replies_to(module, lambda *_: result) == [[77, 77], reply]


@pytest.mark.parametrize("result", [(1, 2, 3), 1.0, "1", 2**64, -(2**63) - 1, (1, None)])
def test_a_result_that_does_not_fit_is_an_error(module, result):
    with pytest.raises(gcnsim.Error, match="service 9 must return"):
        replies_to(module, lambda *_: result)


@pytest.mark.parametrize("threads", [1, 4])
def test_more_waves_than_the_device_holds(module, threads):
    replies = replies_to(module, lambda n, *_: (n * n, n), grid=6000, threads=threads)
    assert replies[1::2] == [[n * n, n] for n in range(1, 12000, 2)]


def test_many_resident_waves_have_a_packet_each(module):
    seen = []
    options = {"grid": 300, "block": 128, "threads": 4}
    services = {9: lambda n, *_: seen.append(n)}
    module["rendezvous"].launch(np.zeros(1, np.uint32), services=services, **options)
    assert sorted(seen) == list(range(300 * 128))


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
def test_an_exception_reaches_the_caller_and_ends_the_calls(module, threads, error):
    calls = []

    def fail(*words):
        calls.append(words)
        raise error

    with pytest.raises(type(error)) as caught:
        replies_to(module, fail, grid=64, block=64, threads=threads)
    assert caught.value is error
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("services", "cause"),
    [
        *(({number: print}, "ROCm's .* cannot be replaced") for number in range(5)),
        *(({number: print}, "unsigned 32-bit") for number in (-1, 2**32, "9", 9.0)),
        ({9: 1}, "must be a function"),
        ([print], "maps numbers to functions"),
    ],
)
def test_bad_services_are_refused(module, services, cause):
    with pytest.raises(gcnsim.LaunchError, match=cause):
        module["send"].launch(9, 0, 0, 0, grid=1, block=1, services=services)


def test_the_stderr_stream_is_kept(module):
    text = int.from_bytes(b"oops\n", "little")
    assert module["send"].launch(2, 2 << 5 | 3, 1, text, grid=1, block=1).stdout == "oops\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((77, 0, 0, 0), "service 77, which is not registered"),
        ((1, 0x1234, 0, 0), "function call service"),
        ((4, 0, 0, 0), "sanitizer service"),
        ((3, 0, 0, 0), "neither an address nor a size"),
        ((3, 0x1000, 0, 0), r"free\(0x1000\)"),
        ((2, 0x502, 0, 0), "message 0x5, which is not open"),
        ((2, 7, 0, 0), "reserved bits"),
        ((2, 3, 0, 0), "format with no end"),
        ((2, 2 << 5 | 3, 2, 0), "stream 0x2"),
    ],
)
def test_a_bad_request_is_a_trap_at_the_interrupt(module, words, cause):
    with pytest.raises(gcnsim.KernelFault, match=cause) as caught:
        module["send"].launch(*words, grid=1, block=1)
    assert caught.value.kind == "trap"
    assert re.search(rf"pc {caught.value.pc:#x}\).*s_sendmsg", str(caught.value))
    assert "send, workgroup (0,0,0) wave 0 lane 0" in str(caught.value)


def test_a_text_that_fills_its_last_word_needs_no_terminator(module):
    """Triton sends an assertion's text so."""
    text = int.from_bytes(b"8 bytes\n", "little")
    assert module["send"].launch(2, 2 << 5 | 3, 1, text, grid=1, block=1).stdout == "8 bytes\n"


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 4}, {"timing": True}], ids=str)
def test_a_bad_request_names_its_sender_among_many_good_ones(optimisation, options):
    kernel = gcnsim.load(with_rocm(SOURCE, 5, optimisation))["one_bad_call"]
    with pytest.raises(gcnsim.KernelFault, match=r"(?s)reserved bits.*\(5,0,0\) wave 2 lane 7\b"):
        kernel.launch(5 * 256 + 2 * 64 + 7, grid=8, block=256, check=False, **options)


def test_the_wave_that_rings_is_not_blamed_for_the_packet_of_another(module):
    with pytest.raises(gcnsim.KernelFault, match=r"(?s)service 77.*\(0,0,0\) wave 0 lane 0"):
        module["forge_and_ring"].launch(READY | 77, grid=1, block=128, threads=1)


def test_a_wave_that_waits_without_ringing_is_no_deadlock(module):
    calls = []
    services = {9: lambda *words: calls.append(words)}
    module["forge"].launch(1, 0, READY | 9, grid=1, block=1, services=services)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((1, 1, READY | 2), "twice"), ((8000, 0, READY | 2), "no packet 8000"), ((1, 0, 2), "READY")],
)
def test_a_corrupt_ready_stack_is_a_trap(module, arguments, cause):
    with pytest.raises(gcnsim.KernelFault, match=f"trap: .*corrupt.*{cause}"):
        module["forge"].launch(*arguments, grid=1, block=1)


@pytest.mark.sweep
def test_noise_in_the_hostcall_buffer_is_at_worst_a_fault(module):
    random, kinds = np.random.default_rng(2), set()
    for _ in range(200):
        noise = random.integers(2**64, size=3, dtype=np.uint64) >> random.choice(np.uint64([0, 62]))
        try:
            first = int(random.integers(32))
            module["scribble"].launch(noise, first, 3, grid=1, block=128, max_instructions=10**5)
        except gcnsim.KernelFault as fault:
            kinds.add(fault.kind)
    assert {"trap", "memory-fault"} <= kinds


@pytest.mark.parametrize(
    ("dwords", "cause"),
    [
        ([0], "corrupt"),
        ([5 << 2, 0], "corrupt"),
        ([400 << 2, 0], "corrupt"),
        ([12 << 2 | 2, 1, 0], "format 0x1, which the metadata lacks"),
        ([8 << 2, 0x41414141], "format with no end"),
    ],
)
def test_a_corrupt_printf_record_is_a_trap(dwords, cause):
    kernel = gcnsim.load(with_zig(RECORDS))["record"]
    with pytest.raises(gcnsim.KernelFault, match=f"trap: .*{cause}"):
        kernel.launch(np.array(dwords, np.uint32), 4 * len(dwords), grid=1, block=1)


@pytest.mark.parametrize("rocm", [True, False])
def test_the_examples_in_the_manual(rocm):
    manual = Path(__file__).parents[2].joinpath("docs/hostcalls.md").read_text("utf-8")
    source, header = re.findall(r"```cpp\n(.*?)```", manual, re.DOTALL)
    declaration = re.search(r'extern "C" __device__[^;]*;', source)[0]
    code = with_rocm(source) if rocm else with_zig(source.replace(declaration, header))
    answers, services = np.zeros(200, np.uint64), {100: lambda n, *_: math.factorial(n % 20)}
    gcnsim.load(code)["ask"].launch(answers, grid=50, block=200, services=services, threads=4)
    assert answers.tolist() == [math.factorial(n % 20) for n in range(200)]
