"""HIP's runtime takes a packet's segment sizes from the metadata, and not from the descriptor."""

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import built, listing_of, with_metadata

PROGRAM = """
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    {}
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v1, v0, s[4:5]
    s_endpgm
"""
SPILLS = {
    "private_segment_fixed_size": """
        s_mov_b32 s8, 0
        scratch_store_dword off, v0, s8
        scratch_load_dword v0, off, s8
    """,
    "group_segment_fixed_size": "ds_write_b32 v1, v0\nds_read_b32 v0, v1",
}
SCRATCH = {"user_sgpr_flat_scratch_init": 1, "system_sgpr_private_segment_wavefront_offset": 1}


def kernel(spill="", metadata=(), **descriptor):
    listing = listing_of(PROGRAM.format(spill), kernarg_size=8, **SCRATCH, **descriptor)
    return gcnsim.load(built(with_metadata(listing, **dict(metadata)), ".s"))["k"]


def launch(kernel, **options):
    return kernel.launch(np.zeros(64, np.uint32), grid=2, block=64, **options)


@pytest.mark.parametrize(("key", "spill"), SPILLS.items(), ids=SPILLS)
def test_a_rewrite_whose_metadata_lacks_its_spill_space_is_not_equivalent(key, spill):
    def compare(declared):
        other = kernel(spill, {key: declared}, **{key: 256})
        return gcnsim.compare(kernel(), other, np.zeros(64, np.uint32), grid=1, block=64)

    assert compare(256).equivalent
    assert compare(512).equivalent
    verdict = compare(252)
    assert (verdict.equivalent, verdict.divergence.kind) == (False, "metadata")
    assert f"set .{key} to 256 in the metadata" in str(verdict)


def test_it_is_a_kind_like_any_other():
    lacking = kernel(group_segment_fixed_size=16)
    with pytest.raises(gcnsim.CheckError, match="has 16 bytes of LDS, and the metadata 0") as error:
        launch(lacking)
    assert launch(lacking, check=["metadata"]).findings == error.value.findings
    assert launch(lacking, ignore=["metadata@k"]).ignored == error.value.findings
    assert not launch(lacking, check=["waitcnt"]).findings


def test_a_dynamic_stack_gets_hips_default_whatever_the_metadata_says():
    def findings(size):
        stacked = kernel(private_segment_fixed_size=size, uses_dynamic_stack=1)
        return [each.kind for each in launch(stacked, check=True).findings]

    assert (findings(1024), findings(1028)) == ([], ["metadata"])
