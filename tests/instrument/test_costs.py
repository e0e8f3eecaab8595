"""Inserted code has only what its site needs."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.strategies.assembly import publish
from instrument import Call, Code
from tests.instrument import clobbering
from tests.instrument.harness import SITE, assembled, at_the_site, check_k, crowded, inserted
from tests.support.kernels import EXAMPLES

PROBES = clobbering.probes(
    """
    void empty(void) {}
    void keep(global uint *to, uint value) { to[0] = value; }
    """,
    ".cl",
)
LOADS = """
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_mov_b32 v2, 0
    s_waitcnt lgkmcnt(0)
    global_load_dword v1, v2, s[2:3] offset:2048
    global_load_dword v3, v2, s[2:3] offset:2052
"""


def added(module, *snippets):
    return [
        str(each) for piece in inserted(check_k(module, at_the_site(*snippets))) for each in piece
    ]


@pytest.mark.parametrize("kernel", [{"sgprs": 10, "vgprs": 4}, {"agprs": 256}], ids=str)
def test_a_nop_adds_one_instruction_and_an_empty_probe_none(kernel):
    assert added(crowded(**kernel), Code("s_nop 0")) == ["s_nop 0"]
    assert added(crowded(**kernel), Call(PROBES["empty"])) == []


@pytest.mark.parametrize("snippet", [Code("s_nop 0"), Call(PROBES["empty"])])
def test_they_leave_the_grants_alone(snippet):
    before, after = instrument.footprints(check_k(crowded(10, 4), at_the_site(snippet)))
    assert before == after
    assert before.sgprs == 16


@pytest.mark.parametrize(
    ("register", "waits"),
    [("v0", []), ("v1", ["s_waitcnt vmcnt(1)"]), ("v3", ["s_waitcnt vmcnt(0)"])],
)
def test_only_the_load_that_is_read_is_waited_for(register, waits):
    rest = f"s_waitcnt vmcnt(0)\nv_add_u32 v1, v1, v3\n{publish([], 'v1')}"
    code = f"v_mov_b32_e32 v7, {register}"
    assert added(assembled(f"{LOADS}\n{SITE}\n{rest}"), Code(code)) == [*waits, code]


@pytest.mark.parametrize(("between", "nops"), [(0, ["s_nop 3"]), (3, ["s_nop 0"]), (4, [])])
def test_only_the_wait_states_that_are_missing_are_added(between, nops):
    """The manual asks for 4 between a VALU's write of an SGPR and its use as a lane select."""
    before = "v_readfirstlane_b32 s9, v0\n" + "s_mov_b32 s8, 0\n" * between
    code = "v_readlane_b32 s20, v0, s9"
    assert added(assembled(f"{before}{SITE}\n{publish([])}"), Code(code)) == [*nops, code]


def test_neighbours_share_their_saves():
    one = added(crowded(10, 4), Code("s_cmp_eq_u32 0, 1", lanes="all"))
    assert len(added(crowded(10, 4), *[Code("s_cmp_eq_u32 0, 1", lanes="all")] * 3)) == len(one) + 2
    assert len(one) == 3


def test_a_small_probe_is_inlined_on_dead_registers():
    def keeping(kernel):
        return Call(PROBES["keep"], kernel.variable("kept"), 7)

    patched = check_k(crowded(10, 4), at_the_site(keeping))
    code = [each for piece in inserted(patched) for each in piece]
    written = {register for each in code for register in each.writes if register.file == "v"}
    assert all(each.flow in (isa.Flow.NEXT, isa.Flow.BRANCH) for each in code)
    assert min(register.index for register in written) >= 4
    assert len({*instrument.footprints(patched)}) == 1
    run = patched.launch(np.zeros(192, np.uint32), grid=1, block=64)
    assert instrument.report(patched, run).variables == {"kept": [7]}


@pytest.mark.parametrize("tool", ["block-count", "instruction-count", "branch-divergence"])
def test_counting_touches_memory_only_at_the_exit(tool):
    module = gcnsim.load(EXAMPLES / "divergent.s")
    *earlier, last = inserted(instrument.apply(module, tool)["divergent"])
    assert not any(each.access for piece in earlier for each in piece)
    assert any(each.access for each in last)
