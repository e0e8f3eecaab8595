"""What waves on different host threads may rely on."""

import numpy as np
import pytest

from tests.support.machine import load_kernel

ROUNDS = 100_000


@pytest.mark.parametrize("dwords", [2, 4])
def test_aligned_64_bit_access_is_never_torn(dwords):
    """Compilers make an atomic load or store of a plain one, as in a scan's flag and value."""
    memory = np.zeros(8, np.uint32)
    kernel = load_kernel(
        f"""
        s_mov_b32 s8, MEMORY & 0xffffffff
        s_mov_b32 s9, MEMORY >> 32
        s_mov_b32 s10, {ROUNDS}
        v_mov_b32 v1, 0
        again:
        v_mov_b32 v2, s10
        v_mov_b32 v3, s10
        global_store_dwordx{dwords} v1, v[2:{1 + dwords}], s[8:9]
        global_load_dwordx{dwords} v[4:{3 + dwords}], v1, s[8:9] glc
        s_waitcnt 0
        v_cmp_ne_u32 vcc, v4, v5
        s_cbranch_vccz whole
        global_store_dword v1, v2, s[8:9] offset:16
        whole:
        s_sub_u32 s10, s10, 1
        s_cbranch_scc0 again
        """,
        {"MEMORY": memory},
    )
    kernel.launch(grid=2, block=64, threads=2, ignore=["race"])  # Only a race could tear it.
    assert memory[4] == 0


def test_atomics_lose_no_update():
    memory = np.zeros(2, np.uint64)
    kernel = load_kernel(
        """
        s_mov_b32 s8, MEMORY & 0xffffffff
        s_mov_b32 s9, MEMORY >> 32
        v_mov_b32 v1, 0
        v_mov_b32 v2, 0x10000
        v_mov_b32 v3, 0
        v_mov_b32 v4, 1.0
        global_atomic_add_x2 v1, v[2:3], s[8:9]
        global_atomic_add_f32 v1, v4, s[8:9] offset:8
        """,
        {"MEMORY": memory},
    )
    kernel.launch(grid=4000, block=256, threads=2)
    assert (memory[0] >> 16, memory.view(np.float32)[2]) == (4000 * 256, 4000 * 256)
