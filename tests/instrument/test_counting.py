"""Counts are exact, wherever a wave tallies them."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.strategies.assembly import publish
from instrument import Code, Count
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import SITE, assembled, at_the_site, inserted, output
from tests.instrument.oracle import verified

TRIPS = 5
LARGEST = 2**31 - 1


def looping(named="", **grants):
    """A loop around SITE, across which SCC is live."""
    trip = f"s_sub_u32 s3, s3, 1\n{SITE}\ns_cbranch_scc0 1b"
    return assembled(f"{named}\ns_mov_b32 s3, {TRIPS - 1}\n1: {trip}\n{publish([])}", **grants)


def naming(sgprs, vgprs):
    scalars = (f"s_mov_b32 s{n}, 0" for n in range(3, sgprs))
    return "\n".join([*scalars, *(f"v_mov_b32 v{n}, 0" for n in range(1, vgprs))])


def counted(module, tool):
    patched = instrument.apply(module, tool)["k"]
    return verified(module["k"], patched, output(), grid=2, block=64).variables, patched


@pytest.mark.parametrize(
    ("sgprs", "vgprs", "sign"),
    [(3, 1, "s_addc_u32"), (102, 8, "v_readlane_b32"), (102, 256, "s_atomic_add_x2")],
)
def test_a_waves_count_carries_into_its_high_half(sgprs, vgprs, sign):
    module = looping(naming(sgprs, vgprs), sgprs=max(sgprs, 32), vgprs=max(vgprs, 8))
    variables, patched = counted(module, at_the_site(lambda k: Count(k.variable("n"), LARGEST)))
    assert variables == {"n": [2 * TRIPS * LARGEST]}
    assert sign in {each.mnemonic for piece in inserted(patched) for each in piece}
    before, after = instrument.footprints(patched)
    assert after.occupancy == before.occupancy


def test_more_counters_than_a_vgpr_has_lanes():
    def insert(kernel):
        counts = kernel.variable("n", 200)
        (site,) = (step for step in kernel.steps if str(step.instruction) == SITE)
        kernel.insert(site.before, *(Count(counts[n], n) for n in range(200)))

    variables, _ = counted(looping(), Inserting(insert))
    assert variables == {"n": [2 * TRIPS * n for n in range(200)]}


def test_no_tally_lies_in_a_vgpr_that_only_indexing_reaches():
    def insert(kernel):
        counts = kernel.variable("n", 64)
        (site,) = (step for step in kernel.steps if str(step.instruction) == SITE)
        kernel.insert(site.before, *(Count(counts[n], n) for n in range(64)))

    fill = "s_set_gpr_idx_on s4, gpr_idx(DST)\nv_mov_b32 v0, v0\ns_set_gpr_idx_off"
    fills = "\n".join(f"s_mov_b32 s4, {n}\n{fill}" for n in range(16))
    variables, _ = counted(looping(fills, vgprs=16), Inserting(insert))
    assert variables == {"n": [2 * TRIPS * n for n in range(64)]}


def test_a_counter_that_other_code_is_given_is_up_to_date():
    def insert(kernel):
        count, copy = kernel.variable("count"), kernel.variable("copy")
        load = "global_load_dword v4, v[0:1], off glc\ns_waitcnt vmcnt(0)"
        copying = Code(f"{load}\nglobal_store_dword v[2:3], v4, off", count, copy)
        kernel.insert(kernel.entry, Count(count, 9), copying)

    patched = instrument.apply(looping(), Inserting(insert))["k"]
    run = patched.launch(output(), grid=1, block=64)
    assert instrument.report(patched, run).variables == {"count": [9], "copy": [9]}


def test_a_block_that_others_imply_has_no_counter():
    diamond = "s_bitcmp1_b32 s3, 0\ns_cbranch_scc1 2f\ns_nop 1\ns_branch 3f\n2: s_nop 2\n3:"
    loop = f"s_mov_b32 s3, 6\n1: {diamond} s_sub_u32 s3, s3, 1\ns_cbranch_scc0 1b"
    module = assembled(f"{loop}\n{publish([])}")
    patched = instrument.apply(module, "block-count")["k"]
    report = verified(module["k"], patched, output(), grid=2, block=64)
    assert [block.count for block in report.blocks] == [2, 14, 8, 6, 14, 2]
    _, *in_the_loop, _ = inserted(patched)
    assert len(in_the_loop) == 2


def test_the_report_says_when_a_fault_cut_the_counts_short():
    store = "s_load_dwordx2 s[2:3], s[0:1], 0\nv_mov_b32 v1, 0\ns_waitcnt lgkmcnt(0)"
    module = assembled(f"{store}\nglobal_store_dword v1, v1, s[2:3]\ns_endpgm")
    patched, out = instrument.apply(module, "block-count")["k"], np.zeros(1, np.uint32)
    assert not instrument.report(patched, patched.launch(out, grid=1, block=1)).cut_short
    with pytest.raises(gcnsim.KernelFault):
        patched.launch(0, grid=1, block=1)
    report = instrument.report(patched, patched.launch(out, grid=1, block=1))
    assert (report.cut_short, report.blocks[0].count) == (1, 2)
    assert "a fault or an interrupt cut 1 launch short" in str(report)
