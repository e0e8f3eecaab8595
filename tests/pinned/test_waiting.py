"""Waves that wait for a host thread on pinned memory."""

import threading
import time

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, hip
from tests.support.mailboxes import MAILBOX, answers, host, module_with, new_mailbox
from tests.support.terminal import pressing_ctrl_c

CACHED_POLL = "-DPOLL=CACHED"


def ask(kernel, waves=4, calls=2, **options):
    out = np.zeros(waves, np.uint32)
    run = kernel.launch(out, calls, grid=max(waves // 2, 1), block=min(64 * waves, 128), **options)
    assert out.tolist() == answers(waves, calls)
    return run


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("protocol", ["lock", "ring", "relay", "counting"])
def test_a_sound_protocol_is_answered_and_has_no_finding(protocol, threads):
    with host(box := new_mailbox(), relays=protocol == "relay") as questions:
        run = ask(module_with(box)[protocol], waves=12, threads=threads)
    assert "coherence" in run.checked
    assert sorted(questions) == sorted([*range(12), *answers(12, 1)])


@pytest.mark.parametrize(
    ("protocol", "options"),
    [("lock", ()), ("counting", ("-DPAUSE=",)), ("lock", ("-O0",)), ("lock", (CACHED_POLL,))],
)
def test_waiting_uses_up_neither_the_budget_nor_a_core(protocol, options):
    kernel = module_with(box := new_mailbox(), *options)[protocol]
    with host(box):
        ask(kernel, check=False, threads=1)
    with host(box, late=0.4):
        began = time.thread_time()
        ask(kernel, check=False, threads=1, max_instructions=150_000)
    assert time.thread_time() - began < 0.2  # a spinning thread would have 0.4 s and 10**7


def test_the_budget_still_holds_for_work():
    with host(box := new_mailbox()), pytest.raises(gcnsim.KernelFault, match="budget of 2,000"):
        ask(module_with(box)["lock"], calls=1000, max_instructions=2000)


def test_more_workgroups_start_for_a_host_that_waits_for_them():
    out = np.zeros(4, np.uint32)
    with host(box := new_mailbox(), batch=4):
        module_with(box)["ring"].launch(out, 1, grid=4, block=64, threads=1)
    assert out.tolist() == answers(4, 1)


def test_each_answer_starts_the_timeout_anew():
    with host(box := new_mailbox(), delay=0.1):
        ask(module_with(box)["lock"], waves=1, calls=8, host_timeout=0.6, check=False)


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2}, {"timing": True}])
@pytest.mark.parametrize("protocol", ["lock", "counting"])
def test_a_silent_host_is_reported_after_the_stated_time(protocol, options):
    kernel, began = module_with(new_mailbox())[protocol], time.monotonic()
    with pytest.raises(gcnsim.KernelFault) as fault:
        ask(kernel, host_timeout=0.1, check=False, **options)
    assert time.monotonic() - began >= 0.1
    first, *rest = str(fault.value).splitlines()
    assert first == (
        f"hang: {protocol} has waited on pinned memory for 0.1 s, and the host has not answered"
    )
    assert rest[0].startswith(f"  polling {protocol}+")
    assert "  reads   offset 20 of the variable mailbox" in rest
    assert "host_timeout" in rest[-1]


@pytest.mark.parametrize("timing", [False, True])
def test_a_deadlock_on_other_memory_mentions_pin(timing):
    elsewhere = gcnsim.pin(np.zeros(1, np.uint32))
    kernel = module_with(np.zeros((), MAILBOX))["lock"]
    with pytest.raises(gcnsim.KernelFault, match="proven deadlock") as fault:
        kernel.launch(elsewhere, 1, grid=1, block=64, timing=timing, check=False)
    reads, fix = str(fault.value).splitlines()[-2:]
    assert reads == "  reads   offset 20 of the variable mailbox"
    assert "gcnsim.pin" in fix


def test_a_deadlock_that_reads_nothing_does_not():
    with pytest.raises(gcnsim.KernelFault, match="proven deadlock") as fault:
        assembly("s_branch k").launch(gcnsim.pin(np.zeros(1)), grid=1, block=64)
    assert "gcnsim.pin" not in str(fault.value)


FLAGS = """
    extern "C" __global__ void bounded(volatile int *flag, int *trips) {
        int n = 0;
        #pragma nounroll
        while (n < 5000 && !*flag) n++;
        *trips = n;
    }
    extern "C" __global__ void any_of(volatile int *flags, int *found) {
        int n = 0;
        while (!flags[n % 3]) n++;
        *found = n % 3;
    }
    extern "C" __global__ void by_swap(int *flag, int *found) {
        while (atomicCAS(flag + 2, 1, 2) != 1) {}
        *found = 2;
    }
    extern "C" __global__ void pointed_at(volatile int **flags, int *found) {
        while (!(*flags)[2]) {}
        *found = 2;
    }
"""


@pytest.mark.parametrize("timing", [False, True])
def test_a_loop_with_its_own_limit_ends_without_a_host(timing):
    flag, trips = gcnsim.pin(np.zeros(1, np.int32)), np.zeros(1, np.int32)
    hip(FLAGS)["bounded"].launch(flag, trips, grid=1, block=1, timing=timing, check=False)
    assert trips == [5000]


@pytest.mark.parametrize("name", ["any_of", "by_swap", "pointed_at"])
def test_other_ways_to_wait(name):
    flags, found = gcnsim.pin(np.zeros(3, np.int32)), np.zeros(1, np.int32)
    given = np.array([gcnsim.address_of(flags)], np.uint64) if name == "pointed_at" else flags
    kernel = hip(FLAGS)[name]
    with pytest.raises(gcnsim.KernelFault, match="has not answered"):
        kernel.launch(given, found, grid=1, block=1, host_timeout=0)
    threading.Timer(0.1, flags.put, (2, 1)).start()
    kernel.launch(given, found, grid=1, block=1, max_instructions=1000)
    assert found == [2]


@pytest.mark.parametrize("timing", [False, True])
def test_ctrl_c_ends_a_wait(timing):
    kernel = module_with(new_mailbox())["ring"]
    with pytest.raises(gcnsim.KernelFault, match="has not answered"):
        ask(kernel, timing=timing, check=False, host_timeout=0)
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        ask(kernel, timing=timing, check=False, host_timeout=float("inf"))


def test_cycles_follow_the_machine_and_not_the_hosts_speed():
    def cycles(latency, **pace):
        chip = gcnsim.Machine(changes={"hostcall.latency": latency})
        with host(box := new_mailbox(), **pace):
            run = ask(module_with(box)["lock"], 1, 3, timing=chip, check=False)
        assert run.timing.stalls["hostcall"] == pytest.approx(3 * latency, abs=100)
        return run.cycles

    quick = cycles(20_000)
    assert cycles(20_000, delay=0.1) == pytest.approx(quick, rel=0.02)
    assert cycles(50_000) == pytest.approx(quick + 3 * 30_000, rel=0.02)
    # After half a second the wave goes on polling, until it is proven to spin.
    assert cycles(20_000, late=0.8) == pytest.approx(quick, abs=20_000)


@pytest.mark.parametrize("seconds", [-1, "5", float("nan"), True])
def test_a_bad_timeout_is_refused(seconds):
    with pytest.raises(gcnsim.LaunchError, match="host_timeout must be 0 or more seconds"):
        ask(module_with(new_mailbox())["lock"], host_timeout=seconds)


def test_pin_takes_any_array_and_returns_it():
    assert gcnsim.pin(array := bytearray(8)) is array
    with pytest.raises(gcnsim.LaunchError, match="only an array can be pinned, not list"):
        gcnsim.pin([0])


@pytest.mark.parametrize("start", [gcnsim.debug, gcnsim.trace])
def test_a_replay_is_refused_by_name(start):
    kernel = module_with(new_mailbox())["lock"]
    with pytest.raises(gcnsim.LaunchError, match="the variable mailbox is pinned"):
        list(start(kernel, np.zeros(1, np.uint32), 1, grid=1, block=64))
