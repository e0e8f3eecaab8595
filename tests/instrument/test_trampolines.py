"""What a trampoline saves and where, and what it asks of the descriptor."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gcnsim
import instrument
from gcnsim.strategies.assembly import publish
from instrument import Call, Code
from tests.instrument import clobbering
from tests.instrument.clobbering import Inserting, overwriting
from tests.instrument.harness import (
    SITE,
    assembled,
    at_the_site,
    check_k,
    counter,
    crowded,
    inserted,
    own_rows,
)
from tests.support.kernels import opencl

pytestmark = pytest.mark.sampled

MOST_SCRATCH = 131_056
STACK = """
int deep(int n) {{
    volatile int frame[{dwords}];
    frame[n] = n;
    frame[{dwords} - 1 - n] = 2 * n;
    return frame[n];
}}
"""


def with_a_stack(dwords=8, options=()):
    probes = clobbering.probes(STACK.format(dwords=dwords), ".cl", options=options)
    return Call(probes["deep"], 0, lanes="all")


def mnemonics(patched):
    return {each.mnemonic for piece in inserted(patched) for each in piece}


def saved(patched):
    """Which registers the last trampoline gives back, as it ends."""
    code = inserted(patched)[-1]
    back = next(n for n, each in enumerate(code) if each.mnemonic == "s_swappc_b64")
    return {str(register) for each in code[back + 1 :] for register in each.writes}


def test_only_what_is_live_and_clobbered_is_saved():
    probe = overwriting(sgprs=[4, 20], vgprs=[2, 7])
    patched = check_k(crowded(sgprs=10, vgprs=4), at_the_site(Call(probe)))
    assert saved(patched) == {"s4", "v2", "vcc_lo", "vcc_hi", "m0", "src_scc", "exec_lo", "exec_hi"}


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ({"vgprs": 4}, "v_mov_b32"),
        ({"vgprs": 8}, "v_accvgpr_write_b32"),
        ({"vgprs": 8, "agprs": 8}, "scratch_store_dword"),
        ({"vgprs": 8, "target": "gfx906:xnack-"}, "scratch_store_dword"),
        ({"vgprs": 8, "agprs": 8, "frame": "flat", "size": 64}, "scratch_store_dword"),
        ({"vgprs": 8, "agprs": 8, "frame": "mubuf", "size": 64}, "buffer_store_dword"),
    ],
    ids=str,
)
def test_dead_registers_come_before_scratch(kernel, expected):
    patched = check_k(crowded(sgprs=12, **kernel), at_the_site(Call(overwriting(vgprs=[1, 2]))))
    homes = {"v_mov_b32", "v_accvgpr_write_b32", "scratch_store_dword", "buffer_store_dword"}
    assert mnemonics(patched) & homes == {expected}
    before, after = instrument.footprints(patched)
    assert (after.scratch > before.scratch) == ("store" in expected)
    assert after.vgprs == before.vgprs


def test_a_small_kernel_with_a_callee_of_32_sgprs_gets_48():
    module = crowded(sgprs=10, vgprs=8, agprs=8)
    patched = check_k(module, at_the_site(Call(overwriting(range(32), range(8)))))
    before, after = instrument.footprints(patched)
    assert (before.sgprs, after.sgprs, after.occupancy) == (16, 48, 10)
    named = {r for piece in inserted(patched) for each in piece for r in each.reads | each.writes}
    assert max(register.index for register in named if register.file == "s") < 48 - 6
    assert patched.info.metadata[".private_segment_fixed_size"] == after.scratch > 0


@pytest.mark.parametrize("lanes", [0, 1, "0xff00", -1])
def test_inactive_lanes_are_saved_under_any_exec(lanes):
    probe = Call(overwriting(range(40), range(12), range(12)), lanes="all")
    check_k(crowded(sgprs=40, vgprs=12, agprs=12, lanes=lanes), at_the_site(probe))


@pytest.mark.parametrize(
    "kernel",
    [
        {},
        {"agprs": 256},
        {"target": "gfx900:xnack+"},
        {"frame": "flat", "size": 20_000},
        {"frame": "mubuf", "size": 64, "top": 1020, "uses_dynamic_stack": 1},
    ],
    ids=str,
)
def test_a_kernel_that_uses_every_register(kernel):
    probes = with_a_stack(), Call(overwriting(range(102), range(16)), lanes="all")
    patched = check_k(crowded(**kernel), at_the_site(counter, *probes))
    after = instrument.footprints(patched)[1]
    assert (after.sgprs, after.vgprs) == (112, 256)


@pytest.mark.parametrize("tool", instrument.TOOLS)
def test_each_tool_in_a_kernel_that_uses_every_register(tool):
    check_k(crowded(agprs=256), tool)


@pytest.mark.parametrize(("top", "stack"), [(1012, 1016), (1020, None), (4092, 4096)])
def test_a_dynamic_stack_keeps_its_addresses_and_all_its_room(top, stack):
    module = crowded(sgprs=12, vgprs=8, frame="mubuf", size=16, top=top, uses_dynamic_stack=1)
    patched = instrument.apply(module, at_the_site(with_a_stack(64)))
    out = np.zeros(192, np.uint32)
    assert gcnsim.compare(module["k"], patched["k"], out, grid=2, block=64, stack=stack).equivalent


def test_a_dynamic_stack_keeps_its_room_where_scratch_is_sized_as_in_hip():
    """HIP gives the larger of the fixed size and its limit of 1024 bytes."""
    module = crowded(sgprs=12, vgprs=8, frame="mubuf", size=16, top=1020, uses_dynamic_stack=1)
    patched, out = instrument.apply(module, at_the_site(with_a_stack(64)))["k"], np.zeros(192, "u4")
    patched.launch(out, grid=1, block=64, stack=1024)
    module["k"].launch(expected := np.zeros(192, "u4"), grid=1, block=64, stack=1024)
    assert np.array_equal(out, expected)


def test_a_second_tool_shares_flat_scratch_with_the_first():
    once = check_k(crowded(96, 8, frame="flat", size=64), "hostcall-trace").module
    check_k(once, "branch-divergence")


def test_the_metadata_says_when_large_workgroups_no_longer_fit():
    tool = Inserting(lambda kernel: kernel.insert(kernel.entry, Code("v_mov_b32 v70, 0")))
    source = "__attribute__(({})) kernel void k() {{}}"
    patched = instrument.apply(opencl(source.format("amdgpu_flat_work_group_size(1, 1024)")), tool)
    assert patched["k"].info.max_workgroup_size == 256 // 72 * 4 * 64
    with pytest.raises(gcnsim.CodeObjectError, match=r"workgroups of 1024, .* only 768"):
        instrument.apply(opencl(source.format("reqd_work_group_size(1024, 1, 1)")), tool)


def test_only_the_scalar_unit_writes_m0():
    code = inserted(check_k(crowded(102, 8), at_the_site(Call(overwriting()))))[-1]
    assert {each.mnemonic for each in code if gcnsim.isa.M0 in each.writes} == {"s_mov_b32"}


def test_a_kernel_that_keeps_something_else_in_flat_scratch():
    body = f"s_mov_b64 flat_scratch, 77\n{SITE}\n{publish(['flat_scratch_lo'])}"
    assert "buffer_load_dword" in mnemonics(check_k(assembled(body), at_the_site(with_a_stack())))
    full = assembled(f"s_mov_b32 s101, 0\n{body}", sgprs=102)
    with pytest.raises(
        gcnsim.CodeObjectError, match="FLAT_SCRATCH holds something of the kernel's"
    ):
        instrument.apply(full, at_the_site(with_a_stack()))


def test_the_size_of_scratch_is_what_the_kernel_expects():
    sizes = {"user_sgpr_private_segment_size": 1, "system_sgpr_workgroup_id_y": 1}
    module = assembled(f"{SITE}\n{own_rows('s3')}\n{publish(['s2', 's3', 's4'])}", **sizes)
    check_k(module, at_the_site(with_a_stack()))


FLAT_STACK = ("-Xclang", "-target-feature", "-Xclang", "+enable-flat-scratch")


@settings(max_examples=12)
@given(
    frame=st.sampled_from(["mubuf", "flat"]),
    size=st.one_of(st.integers(4095 // 4 - 40, 4095 // 4 + 4), st.integers(32764 - 60, 32764)),
    stack=st.sampled_from([(2, ()), (1020, ()), (2, FLAT_STACK)]),
    sgprs=st.sampled_from([20, 102]),
)
@example(frame="flat", size=32764, stack=(2, ()), sgprs=20)
def test_generated_frames_around_the_limits(frame, size, stack, sgprs):
    module = crowded(sgprs, vgprs=12, agprs=12, frame=frame, size=4 * size)
    tool = at_the_site(with_a_stack(*stack), Call(overwriting(range(40), range(12)), lanes="all"))
    small = crowded(sgprs, vgprs=12, agprs=12, frame=frame, size=16)
    added = instrument.footprints(instrument.apply(small, tool)["k"])[1].scratch - 16
    total = 4 * size + -4 * size % 16 + added
    if total <= MOST_SCRATCH:
        assert instrument.footprints(check_k(module, tool))[1].scratch == total
    else:
        with pytest.raises(gcnsim.CodeObjectError, match=f"{4 * size:,} .* {total:,}, .* 131,056"):
            instrument.apply(module, tool)


def test_a_frame_may_end_exactly_at_the_limit():
    tool = at_the_site(Call(overwriting(vgprs=range(8))))
    shape = {"sgprs": 12, "vgprs": 8, "agprs": 8, "frame": "mubuf"}
    added = instrument.footprints(instrument.apply(crowded(**shape, size=16), tool)["k"])[1].scratch
    patched = check_k(crowded(**shape, size=MOST_SCRATCH + 16 - added), tool)
    assert instrument.footprints(patched)[1].scratch == MOST_SCRATCH


MODES = {
    "indexing": f"""
        v_mov_b32 v5, 5\nv_mov_b32 v6, 6\ns_mov_b32 s2, 1
        s_set_gpr_idx_on s2, gpr_idx(DST)\n{SITE}\nv_mov_b32 v0, v5\ns_set_gpr_idx_off""",
    "vskip": f"""
        v_mov_b32 v1, 1\ns_setvskip 1, 0\ns_nop 1\n{SITE}\nv_mov_b32 v1, 2\ns_setvskip 0, 0""",
    "rounding": f"""
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1\n{SITE}
        v_mov_b32 v1, 1.0\nv_add_f32 v1, 0x30000000, v1""",
}


@pytest.mark.parametrize("mode", MODES)
def test_inserted_code_runs_in_the_ordinary_mode(mode):
    def adds(kernel):
        text = "v_mov_b32 v6, 1.0\nv_add_f32 v6, 0x30000000, v6\nglobal_store_dword v[0:1], v6, off"
        return Code(text, kernel.variable("sum", dtype=np.float32))

    module = assembled(f"{MODES[mode]}\n{publish([], 'v1')}")
    patched = check_k(module, at_the_site(adds))
    run = patched.launch(np.zeros(192, np.uint32), grid=1, block=64)
    assert instrument.report(patched, run).variables == {"sum": [1.0]}
