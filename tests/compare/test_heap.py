"""What a kernel leaves in memory from malloc is a result too."""

import numpy as np
import pytest

import gcnsim
from tests.support.results import by_results, outcome
from tests.support.rewriting import rewritten

LISTING = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_waitcnt lgkmcnt(0)
    {reveal}
    global_store_dword v1, v0, s[4:5]
    + global_store_dword v1, {stray}, s[4:5]
    s_endpgm
"""


def compare(stray, has_map, is_hidden=False):
    """The kernel is given a block that an earlier launch might have allocated."""
    reveal = "s_not_b64 s[4:5], s[4:5]" * is_hidden
    pair = rewritten(LISTING.format(stray=stray, reveal=reveal), has_map=has_map)
    block = np.uint64(pair.original.module.device.heap.devmem(0, 4096)[0])
    pointer = ~block if is_hidden else block
    verdict = (gcnsim.compare if has_map else by_results)(
        pair.original, pair.other, pointer, grid=1, block=64
    )
    assert verdict.lockstep == has_map
    return pair, verdict


@pytest.mark.parametrize("has_map", [True, False])
def test_a_stray_store_to_the_heap(has_map):
    assert compare("v0", has_map)[1].equivalent
    pair, verdict = compare("v1", has_map)
    found = verdict.divergence
    assert (found.kind, found.index, found.values) == ("memory", (4,), (1, 4))
    assert found.buffer.startswith("the heap")
    assert (found.pc, verdict.inconclusive) == (pair.new("v1, v1"), not has_map)


@pytest.mark.parametrize("has_map", [True, False])
def test_only_lockstep_looks_at_a_heap_that_nothing_points_into(has_map):
    verdict = compare("v1", has_map, is_hidden=True)[1]
    assert outcome(verdict) == ("memory" if has_map else "inconclusive no-effect")
