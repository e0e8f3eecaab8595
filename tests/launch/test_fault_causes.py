"""A fault that shows far from its cause names that cause."""

import re

import pytest

import gcnsim
from tests.support.kernels import assembly

CULPRIT = "culprit:"


def fault_of(kernel, block=64):
    with pytest.raises(gcnsim.KernelFault) as caught:
        kernel.launch(grid=1, block=block, max_instructions=100_000)
    return caught.value


def blamed(fault, label):
    return [int(pc, 16) for pc in re.findall(rf"\n  (?:{label}|or) .*?\(pc (\w+)\)", str(fault))]


def calling(callee):
    return assembly(f"s_call_b64 s[30:31], callee\ns_endpgm\ncallee:\n{callee}")


def long_jump(target, pair=30):
    return f"""
        s_getpc_b64 s[{pair}:{pair + 1}]
        s_add_u32 s{pair}, s{pair}, {target}@rel32@lo+4
        s_addc_u32 s{pair + 1}, s{pair + 1}, {target}@rel32@hi+12
        s_setpc_b64 s[{pair}:{pair + 1}]
    """


RETURN = "s_setpc_b64 s[30:31]\n"
SAVE = "v_writelane_b32 v1, s30, 0\nv_writelane_b32 v1, s31, 1\n"
RESTORE = "v_readlane_b32 s30, v1, 0\nv_readlane_b32 s31, v1, 1\n"
LEAF = f"s_call_b64 s[30:31], leaf\n{{}}{RETURN}leaf:\n{RETURN}"


@pytest.mark.parametrize(
    ("callee", "kind"),
    [
        (f"{CULPRIT}{long_jump('far')}far:\ns_nop 0\n{RETURN}", "hang"),
        (f"{CULPRIT}{long_jump('far')}far:\n{SAVE}{LEAF.format(RESTORE)}", "hang"),
        (f"{CULPRIT}{LEAF.format('')}", "hang"),
        (f"{CULPRIT} s_mov_b32 s31, 0\ns_mov_b64 s[4:5], s[30:31]\n{RETURN}", "memory-fault"),
        (f"{SAVE}{CULPRIT} v_mov_b32 v1, 0\n{RESTORE}{RETURN}", "memory-fault"),
    ],
    ids=["long jump", "saved too late", "nested call", "overwritten", "its lane overwritten"],
)
def test_a_spoilt_return_address_names_what_spoilt_it(callee, kind):
    kernel = calling(callee)
    fault = fault_of(kernel)
    assert fault.kind == kind
    assert blamed(fault, "spoilt") == [kernel.code.symbols["culprit"].address]


@pytest.mark.parametrize(
    "callee",
    [
        f"{SAVE}again:\n{long_jump('again')}",
        f"{SAVE}again:\ns_call_b64 s[30:31], leaf\ns_branch again\nleaf:\n{RETURN}",
        f"again:\n{long_jump('again', 4)}",
    ],
    ids=["long jump through the link", "calls", "long jump"],
)
def test_an_endless_loop_with_sound_jumps_blames_none(callee):
    fault = fault_of(calling(callee))
    assert "\n  loop " in str(fault)
    assert "spoilt" not in str(fault)


def test_a_wild_jump_names_what_computed_its_target():
    kernel = assembly(
        f"{CULPRIT} s_mov_b64 s[4:5], 8\ns_mov_b64 s[6:7], s[4:5]\ns_setpc_b64 s[6:7]"
    )
    assert blamed(fault_of(kernel), "written") == [kernel.code.symbols["culprit"].address]


LOW, HIGH = "s_add_u32 flat_scratch_lo, s2, s4\n", "s_addc_u32 flat_scratch_hi, s3, 0\n"
SCRATCH = "s_mov_b32 s8, {}\nscratch_store_dword off, v0, s8"
FLAT = """
    s_mov_b64 s[8:9], src_private_base
    v_mov_b32 v2, {}
    v_mov_b32 v3, s9
    flat_store_dword v[2:3], v0
"""


def with_scratch(body):
    return assembly(
        f"{body}\ns_endpgm",
        user_sgpr_flat_scratch_init=1,
        system_sgpr_workgroup_id_x=0,
        system_sgpr_private_segment_wavefront_offset=1,
        private_segment_fixed_size=16,
    )


@pytest.mark.parametrize("access", [SCRATCH, FLAT], ids=["scratch", "flat"])
@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("", "FLAT_SCRATCH was never set up"),
        (LOW, "FLAT_SCRATCH's high half was never set up"),
        ("s_mov_b64 flat_scratch, s[2:3]\n", "FLAT_SCRATCH was set up without the wave's offset"),
    ],
)
def test_a_missing_flat_scratch_setup_is_called_that(setup, cause, access):
    message = str(fault_of(with_scratch(setup + access.format(0)), block=128))
    assert cause in message
    assert "flat_scratch_init plus the wave's offset, s4" in message


@pytest.mark.parametrize("access", [SCRATCH, FLAT], ids=["scratch", "flat"])
def test_an_overrun_is_not_blamed_on_a_sound_setup(access):
    with_scratch(LOW + HIGH + access.format(12)).launch(grid=1, block=128)
    assert "FLAT_SCRATCH" not in str(fault_of(with_scratch(LOW + HIGH + access.format(16))))


def test_the_finding_names_flat_scratch_too():
    (finding,) = fault_of(with_scratch(SCRATCH.format(0))).findings
    assert "it comes from flat_scratch_lo" in finding.message
