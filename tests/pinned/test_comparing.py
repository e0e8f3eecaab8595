"""`compare` with pinned memory: a tool's mailbox, the kernel's own, and plain data."""

import numpy as np
import pytest

import gcnsim
import instrument
from tests.support.kernels import example, hip
from tests.support.mailboxes import SOURCE, host, module_with, new_mailbox

PROBES = instrument.Probes(SOURCE, options=["-DPROBE"], compiler="ziglang")
N, SHAPE = 256, {"grid": 4, "block": 64}


class Ask(instrument.Tool):
    name = "ask"

    def instrument(self, kernel):
        box = kernel.variable("box", shared=True)
        for point, question in (kernel.entry, 1), (kernel.exit, 2):
            kernel.insert(point, instrument.Call(PROBES["ask"], box, question, lanes="first"))


@pytest.fixture(scope="module")
def patched():
    return instrument.apply(example("divergent.s").module, Ask())


def compare_with_tool(patched, box, **options):
    patched.globals["box"] = np.uint64(gcnsim.address_of(box))
    a, b, c = np.ones((3, N), np.float32)
    original = example("divergent.s")
    return gcnsim.compare(original, patched["divergent"], a, b, c, N, **SHAPE, **options)


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_tools_mailbox_is_shared_and_not_compared(patched, lockstep):
    with host(box := new_mailbox(), late=0.2) as questions:
        verdict = compare_with_tool(patched, box, lockstep=lockstep, max_instructions=100_000)
    assert verdict.equivalent, verdict
    assert sorted(questions) == [1] * 4 + [2] * 4
    assert box["tickets"] == 8
    assert "is pinned: it is shared with the host, and not compared" in verdict.basis


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_silent_host_is_the_second_kernels_hang(patched, lockstep):
    verdict = compare_with_tool(patched, new_mailbox(), lockstep=lockstep, host_timeout=0.05)
    assert verdict.divergence.kind == "hang"
    assert "for 0.05 s, and the host has not answered" in verdict.divergence.message


def test_a_timed_comparison_charges_each_answer(patched):
    with host(box := new_mailbox()):
        verdict = compare_with_tool(patched, box, timing=True)
    assert verdict.equivalent
    assert verdict.other.cycles > verdict.original.cycles + 2 * 15_000


STORES = """
    extern "C" __global__ void k(int *out, int *spare) { out[threadIdx.x] = VALUE; EXTRA; }
"""


@pytest.mark.parametrize("lockstep", [None, False])
@pytest.mark.parametrize(
    ("changes", "is_same"),
    [((), True), (("-UVALUE", "-DVALUE=2"), False), (("-UEXTRA", "-DEXTRA=*spare=1"), False)],
)
def test_pinned_data_is_copied_and_compared(changes, is_same, lockstep):
    first, second = (hip(STORES, "-DVALUE=1", "-DEXTRA=", *each)["k"] for each in ((), changes))
    arrays = gcnsim.pin(np.zeros((2, 64), np.int32))
    verdict = gcnsim.compare(first, second, *arrays, grid=1, block=64, lockstep=lockstep)
    assert (verdict.equivalent, verdict.inconclusive) == (is_same, False)
    assert not arrays.any()


def compare_own(box, other, **options):
    out = np.zeros(4, np.uint32)
    return gcnsim.compare(module_with(box)["lock"], other["lock"], out, 2, **SHAPE, **options)


def test_in_lockstep_the_host_serves_the_original_alone():
    with host(box := new_mailbox()) as questions:
        verdict = compare_own(box, instrument.apply(module_with(box), "block-count"))
    assert (verdict.equivalent, verdict.lockstep) == (True, True), verdict
    assert len(questions) == box["tickets"] == 8


def test_by_results_a_kernels_own_calls_leave_a_doubt():
    with host(box := new_mailbox()):
        verdict = compare_own(box, module_with(box), lockstep=False)
    assert (verdict.divergence.kind, verdict.inconclusive) == ("pinned", True)


def test_another_request_is_never_equivalent():
    """The second kernel also scribbles on a word of the mailbox, which no result depends on."""
    with host(box := new_mailbox()):
        other = module_with(box, "-DBEFORE_FLAG=slot[1].answer = 5; __threadfence_system()")
        verdict = compare_own(box, other)
    assert not verdict.equivalent


def test_a_profile_of_two_shares_the_mailbox_too():
    with host(box := new_mailbox()) as questions:
        module, out = module_with(box), np.zeros(1, np.uint32)
        counted = instrument.apply(module, "block-count")["lock"]
        pair = gcnsim.profile_pair(module["lock"], counted, out, 2, grid=1, block=64)
    assert questions == [0, 1, 0, 1]
    assert min(pair.original.run.cycles, pair.other.run.cycles) > 2 * 15_000
