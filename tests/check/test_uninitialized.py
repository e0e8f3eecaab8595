"""Each faulty kernel marks the instruction to be blamed with `here`, and has a mended twin."""

import re

import numpy as np
import pytest

from gcnsim.semantics import HANDLERS, Shape
from gcnsim.semantics.types import Row
from tests.support.kernels import assembly, hip, opencl

STORE = "here: global_store_dword v1, v5, s[4:5]"
SCRATCH = "s_add_u32 flat_scratch_lo, s2, s7\ns_addc_u32 flat_scratch_hi, s3, 0"
LOW_LANES, ALL_LANES = "s_mov_b64 exec, 0xffff", "s_mov_b64 exec, -1"


def findings_of(*lines, size=1024, grid=1):
    """s[4:5] is a buffer, and v1 is four times the lane. Nothing else is defined but v0."""
    kernel = assembly(
        "\n".join(
            [
                "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0",
                *(f"s_waitcnt 0\ns_nop 15\ns_nop 7\n{line}" for line in (SCRATCH, *lines)),
                "s_endpgm",
            ]
        ),
        group_segment_fixed_size=1024,
        private_segment_fixed_size=16,
        user_sgpr_flat_scratch_init=1,
        user_sgpr_count=6,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    run = kernel.launch(np.zeros(size, np.uint8), grid=grid, block=64, check=True, threads=1)
    found = [finding for finding in run.findings if finding.kind == "uninitialized"]
    assert all(finding.pc == kernel.code.symbols["here"].address for finding in found)
    return found


# What mends the kernel, the kernel, and words of the report.
CASES = {
    "a stored register": ("v_mov_b32 v5, 0", [STORE], "stores to a buffer; it comes from v5"),
    "through arithmetic": (
        "s_mov_b32 s9, 1",
        ["v_add_f32 v6, s9, v0", "v_mul_lo_u32 v5, v6, 3", STORE],
        "comes from s9",
    ),
    "the difference of two": (
        "v_mov_b32 v6, 0\nv_mov_b32 v7, 0",
        ["v_sub_u32 v5, v6, v7", STORE],
        "v6",
    ),
    "inactive lanes": (
        "v_mov_b32 v5, 0",
        [LOW_LANES, "v_mov_b32 v5, 1", ALL_LANES, STORE],
        "lanes 16-63",
    ),
    "a chosen operand": (
        "v_mov_b32 v6, 0",
        ["v_cmp_eq_u32 vcc, 9, v0", "v_cndmask_b32 v5, v0, v6, vcc", STORE],
        "lane 9",
    ),
    "the choice": ("s_mov_b64 vcc, 5", ["v_cndmask_b32 v5, 0, 1, vcc", STORE], "vcc_lo"),
    "an equality": (
        "s_mov_b32 s8, 0",
        ["s_cmp_eq_u32 s8, 77", "here: s_cbranch_scc1 0"],
        "decides a branch",
    ),
    "one byte's equality": (
        "v_mov_b32 v6, 0",
        ["v_and_b32 v6, 0xff, v6", "v_cmp_eq_u32 vcc, 33, v6", "here: s_cbranch_vccz 0"],
        "decides a branch",
    ),
    "exec": (
        "v_mov_b32 v6, 0",
        ["v_cmp_lt_f32 vcc, 4.0, v6", "here: s_and_saveexec_b64 s[8:9], vcc"],
        "which lanes run",
    ),
    "an address": (
        "v_mov_b32 v6, 0",
        ["v_and_b32 v6, 4, v6", "here: ds_write_b32 v6, v0"],
        "an address",
    ),
    "a scalar address": (
        "s_mov_b32 s8, 0",
        ["s_and_b32 s8, s8, 4", "here: s_load_dword s9, s[4:5], s8"],
        "an address",
    ),
    "LDS": ("ds_write_b32 v1, v0", ["ds_read_b32 v5, v1", STORE], "LDS that nothing had written\n"),
    "through LDS": (
        "v_mov_b32 v7, 0",
        ["ds_write_b32 v1, v7", "ds_read_b32 v5, v1", STORE],
        "from v7",
    ),
    "a sum in LDS": (
        "ds_write_b32 v1, v0",
        ["ds_add_u32 v1, v0", "ds_read_b32 v5, v1", STORE],
        "loaded  k+",
    ),
    "a byte of LDS": (
        "ds_write_b8 v1, v0 offset:1",
        ["ds_write_b8 v1, v0", "ds_read_i8 v5, v1 offset:1", STORE],
        "LDS",
    ),
    "scratch": (
        "v_mov_b32 v6, 4\nscratch_store_dword v6, v0, off",
        [
            "v_mov_b32 v6, 0",
            "scratch_store_dword v6, v0, off",
            "scratch_load_dword v5, v6, off offset:4",
            STORE,
        ],
        "scratch that nothing had written",
    ),
    "a lane never spilled to": (
        "v_writelane_b32 v9, 0, 4",
        ["v_writelane_b32 v9, s4, 3", "v_readlane_b32 s8, v9, 4", "v_mov_b32 v5, s8", STORE],
        "from v9",
    ),
    "DPP's lanes without a source": (
        "v_mov_b32 v5, 0",
        ["v_mov_b32_dpp v5, v0 row_shr:1", STORE],
        "lanes 0, 16, 32, 48",
    ),
    "a permute": (
        "v_mov_b32 v6, 0",
        [LOW_LANES, "v_mov_b32 v6, 1", ALL_LANES, "ds_bpermute_b32 v5, v1, v6 offset:4", STORE],
        "lanes 15-62",
    ),
    "an indexed register": (
        "v_mov_b32 v9, 0",
        [
            "v_mov_b32 v8, 0",
            "s_set_gpr_idx_on 1, gpr_idx(SRC0)",
            "v_mov_b32 v5, v8",
            "s_set_gpr_idx_off",
            STORE,
        ],
        "from v9",
    ),
    "a row of an MFMA": (
        "v_mov_b32 v6, 0",
        [
            "s_mov_b32 exec_hi, 0",
            "v_mov_b32 v6, 1.0",
            ALL_LANES,
            "v_mov_b32 v7, 1.0",
            *(f"v_accvgpr_write_b32 a{n}, 0" for n in range(4)),
            "v_mfma_f32_4x4x1f32 a[0:3], v6, v7, a[0:3]",
            "v_accvgpr_read_b32 v5, a1",
            STORE,
        ],
        "lanes 32-63",
    ),
    "an accumulator": (
        "v_accvgpr_write_b32 a0, 0",
        ["v_mfma_f32_4x4x1f32 a[0:3], v0, v0, a[0:3]", "v_accvgpr_read_b32 v5, a0", STORE],
        "from a0",
    ),
    "an atomic's operand": (
        "v_mov_b32 v5, 0",
        ["here: global_atomic_add v1, v5, s[4:5]"],
        "from v5",
    ),
}


@pytest.mark.parametrize(("mend", "lines", "words"), CASES.values(), ids=CASES)
def test_the_fault_is_found_and_its_mended_twin_is_clean(mend, lines, words):
    (finding,) = findings_of(*lines, grid=3)
    assert words in str(finding)
    assert finding.count == 3
    assert not findings_of(mend, *lines, grid=3)


@pytest.mark.parametrize(
    "lines",
    [
        ["v_add_f32 v6, v7, v8", "ds_write_b32 v1, v6", "v_mov_b32 v5, 0", STORE],
        ["v_and_b32 v5, 0, v6", STORE],
        ["v_xor_b32 v5, v6, v6", STORE],
        ["v_lshlrev_b32 v6, 16, v6", "v_add_u16 v5, 1, v6", STORE],
        ["v_bfi_b32 v6, 4, v1, v6", "v_and_b32 v6, 4, v6", "here: ds_write_b32 v6, v0"],
        ["v_mov_b32 v4, 0", "here: global_store_dwordx2 v1, v[4:5], s[4:5]"],
        ["v_mov_b32_sdwa v5, v0 dst_sel:BYTE_0 dst_unused:UNUSED_PRESERVE", STORE],
        ["v_or_b32 v6, 1, v6", "v_cmp_ne_u32 vcc, 0, v6", "here: s_cbranch_vccz 0"],
        ["s_mov_b32 vcc_lo, 1", "here: s_cbranch_vccz 0"],
        [
            "s_mov_b64 exec, 7",
            "v_mov_b32 v6, 0",
            ALL_LANES,
            "v_cmp_eq_u32 vcc, 0, v6",
            "s_and_b64 vcc, vcc, 7",
            "here: s_and_saveexec_b64 s[8:9], vcc",
        ],
        ["s_mov_b64 exec, 0", "here: global_load_dword v5, v[6:7], off"],
    ],
    ids=[
        "computed and discarded",
        "masked away",
        "cancelled",
        "the other half",
        "one bit of a bit field",
        "padding beside data",
        "padding bytes",
        "a comparison that defined bits settle",
        "a branch that a defined bit settles",
        "three lanes of a mask",
        "no lanes",
    ],
)
def test_harmless_undefined_data_is_not_reported(lines):
    assert not findings_of(*lines)


@pytest.mark.parametrize(
    "load",
    [
        ["s_load_dwordx4 s[8:11], s[4:5], 0", "v_mov_b32 v5, s11"],
        ["v_mov_b32 v2, 0", "global_load_dwordx4 v[2:5], v2, s[4:5]"],
    ],
)
def test_what_a_widened_load_takes_from_past_the_end_is_undefined(load):
    lines = *load, "s_mov_b64 exec, 1", STORE
    (finding,) = findings_of(*lines, size=12)
    assert "past the end of a buffer" in str(finding)
    assert not findings_of(*lines, size=16)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("space", ["private", "local"])
def test_an_array_that_is_only_partly_filled(space, level):
    source = f"""kernel void k(global int *out, int filled) {{
        {space} int table[100];
        for (int i = 0; i < filled; i++) table[i] = i;
        out[get_global_id(0)] = table[get_global_id(0) + 30];
    }}"""
    kernel, out = opencl(source, level, "-g")["k"], np.zeros(64, np.int32)
    (finding,) = kernel.launch(out, 90, grid=1, block=64, check=True).findings
    assert "lanes 60-63" in str(finding)
    assert "test.cl:4" in str(finding)
    assert not kernel.launch(out, 100, grid=1, block=64, check=True).findings


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_structure_with_padding_may_be_copied_out(level):
    source = """struct s { char a; int b; short c; };
        __global__ void k(s *out) {
            s value;
            value.a = 1, value.b = 2, value.c = 3;
            out[threadIdx.x] = value;
        }"""
    run = hip(source, level)["k"].launch(np.zeros(64 * 12, np.uint8), grid=1, block=64, check=True)
    assert not run.findings


def test_every_helper_that_touches_registers_has_a_rule():
    moves_data = re.compile(r"(load|store|atomic)_(\w+_)?[biuf]\d+|count_lanes").fullmatch
    ruled = {"load_scalars", "load_format", "store_format", "check_buffer", "ds_gws_barrier"}
    for name, handler in HANDLERS.items():
        own = handler.function.__module__.startswith("gcnsim.semantics")
        if own and handler.shape is Shape.HELPER and Row in handler.parameters.values():
            declared = handler.moves or handler.defines or handler.address or handler.is_mfma
            # A fast path reads only what the micro-op that it stands in for declares.
            assert declared or name in ruled or moves_data(name) or handler.skips_ahead


@pytest.mark.parametrize("stored", ["s4", "s20", None])
def test_a_scalar_load_from_scratch_is_as_defined_as_what_was_stored(stored):
    store = f"s_store_dword {stored}, flat_scratch, 260 glc" if stored else ""
    load = "s_load_dword s8, flat_scratch, 260 glc"
    found = findings_of(store, load, "s_cmp_eq_u32 s8, 0", "here: s_cbranch_scc1 0")
    assert len(found) == (stored != "s4")


def test_each_launch_has_only_its_own_findings_and_buffers():
    kernel = assembly("""
        s_load_dwordx4 s[4:7], s[0:1], 0
        v_mov_b32 v1, 0
        s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s6, 0
        s_cbranch_scc1 1f
        global_store_dword v1, v5, s[4:5]
        1: s_endpgm""")
    arrays = np.zeros((4, 1), np.int32)
    runs = [
        kernel.launch(array.copy(), stores, grid=2, block=64, check=True)
        for array, stores in zip(arrays, (1, 0, 1, 1), strict=True)
    ]
    assert [[finding.count for finding in run.findings] for run in runs] == [[2], [], [2], [2]]
