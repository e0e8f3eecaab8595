"""Broken protocols with a host thread, each of which gives the right answers here."""

import threading

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly
from tests.support.mailboxes import answers, host, module_with, new_mailbox

COMPILER_FENCE = '__asm__ volatile("" ::: "memory")'


def findings_of(*options):
    with host(box := new_mailbox()):
        kernel = module_with(box, *options)["lock"]
        return kernel.launch(np.zeros(1, np.uint32), 2, grid=1, block=64, check=True).findings


@pytest.mark.parametrize(
    ("option", "summary", "offset"),
    [
        ("-DPOLL=CACHED", "waits for what the host writes, and can hit in L1 for ever", 20),
        (f"-DAFTER_ANSWER={COMPILER_FENCE}", "L1, which does not see what the host wrote", 28),
        (f"-DBEFORE_FLAG={COMPILER_FENCE}", "signals to the host while", 24),
    ],
)
def test_a_lapse_between_wave_and_host(option, summary, offset):
    [finding] = findings_of(option)
    assert finding.kind == "coherence"
    assert summary in finding.message
    assert f"memory  offset {offset} of the variable mailbox" in finding.message


def test_a_cached_poll_is_found_in_unoptimised_code():
    [finding] = findings_of("-DPOLL=CACHED", "-O0")
    assert "waits for what the host writes" in finding.message


def test_waves_that_jump_the_queue_race():
    kernel = module_with(new_mailbox(), "-DGATE(x,t)=")["lock"]
    with pytest.raises(gcnsim.KernelFault) as fault:
        kernel.launch(np.zeros(2, np.uint32), 1, grid=2, block=64, threads=1, host_timeout=0)
    assert any(each.kind == "race" and "offset 24" in each.message for each in fault.value.findings)


def test_a_cached_poll_of_a_lock_that_the_host_passes_on_is_no_race():
    with host(box := new_mailbox(), relays=True):
        kernel = module_with(box, "-DGATE(x,t)=while (CACHED(x) != t) PAUSE")["relay"]
        run = kernel.launch(np.zeros(2, np.uint32), 1, grid=2, block=64, check=True, threads=1)
    assert {each.kind for each in run.findings} == {"coherence"}


def test_the_first_trip_of_a_poll_is_known_though_it_loads_the_import_into_other_registers():
    """The compiler peels that trip, and the host passes the lock on before wave 1 looks."""
    gate = "for (int n = 0; n < 50000 * t; n++) PAUSE; while (CACHED(x) != t) __threadfence()"
    with host(box := new_mailbox(), relays=True):
        kernel = module_with(box, f"-DGATE(x,t)={gate}")["relay"]
        kernel.launch(out := np.zeros(2, np.uint32), 1, grid=2, block=64, threads=1)
    assert out.tolist() == answers(2, 1)


def exchange(request, reply="buffer_wbinvl1_vol"):
    """Make a request in words 0 and 1, wait for word 2, and branch on word 3."""
    kernel = assembly(f"""
        s_load_dwordx2 s[2:3], s[0:1], 0
        v_mov_b32 v0, 0
        v_mov_b32 v1, 1
        s_mov_b32 s4, 1
        s_waitcnt lgkmcnt(0)
        {request}
    .Lpoll:
        global_load_dword v2, v0, s[2:3] offset:8 glc
        s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 0, v2
        s_cbranch_vccnz .Lpoll
        {reply}
        global_load_dword v2, v0, s[2:3] offset:12
        s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 7, v2
        s_cbranch_vccz .Lend
        s_dcache_wb
    .Lend:
        s_endpgm
    """)
    words = gcnsim.pin(np.zeros(4, np.uint32))

    def answer():
        while not words[1]:
            pass
        words[3] = 7
        words[2] = 1

    (thread := threading.Thread(target=answer, daemon=True)).start()
    run = kernel.launch(words, grid=1, block=1, check=True)
    thread.join()
    return [str(each) for each in run.findings]


FLAG = "global_store_dword v0, v1, s[2:3] offset:4"


@pytest.mark.parametrize(
    ("flush", "is_sound"),
    [("s_waitcnt lgkmcnt(0)", False), ("s_dcache_wb", False), ("s_dcache_wb\ns_waitcnt 0", True)],
)
def test_a_request_must_leave_the_scalar_cache(flush, is_sound):
    found = exchange(f"s_store_dword s4, s[2:3], 0\n{flush}\n{FLAG}")
    assert [("s_dcache_wb and s_waitcnt lgkmcnt(0)" in each) for each in found] == [True][is_sound:]


def test_the_host_defines_what_a_wave_left_undefined():
    half_defined = "global_store_dwordx2 v0, v[8:9], s[2:3] offset:8"
    assert exchange(f"v_mov_b32 v8, 0\n{half_defined}\ns_waitcnt 0\n{FLAG}") == []


def test_undefined_data_is_followed_through_pinned_memory_until_the_host_writes():
    kernel = assembly("""
        s_load_dwordx2 s[2:3], s[0:1], 0
        v_mov_b32 v0, 0
        s_waitcnt lgkmcnt(0)
        global_store_dwordx2 v0, v[0:1], s[2:3]
        global_load_dword v2, v0, s[2:3] offset:4
        s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 7, v2
        s_cbranch_vccz .Lend
    .Lend:
        s_endpgm
    """)
    run = kernel.launch(gcnsim.pin(np.zeros(2, np.uint32)), grid=1, block=1, check=True)
    assert [each.kind for each in run.findings] == ["uninitialized"]
