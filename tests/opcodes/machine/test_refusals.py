"""What is not simulated faults by name when a wave reaches it, and not before."""

import re
import struct

import pytest

from gcnsim import KernelFault
from gcnsim.isa import build
from tests.support.machine import covering, faults
from tests.support.wave import v

REFUSED = [
    ("ds_read_b32 v1, v0 gds", "global data share"),
    ("ds_add_u32 v0, v1 gds", "global data share"),
    ("ds_append v1 gds", "global data share"),
    ("ds_ordered_count v1, v0 gds", "global data share"),
    *((f"ds_gws_{name} v1 gds", "global data share") for name in ("init", "sema_br", "barrier")),
    *((f"ds_gws_sema_{name} gds", "global data share") for name in ("v", "p", "release_all")),
    ("buffer_load_dword v[4:5], off, s[8:11], 0 tfe", "tfe"),
    ("buffer_load_format_x v[4:5], off, s[8:11], 0 tfe", "tfe"),
    ("image_load v4, v16, s[8:15] dmask:0x1 unorm", "images"),
    ("v_interp_p1_f32 v4, v1, attr0.x", "graphics"),
    ("v_screen_partition_4se_b32 v4, v8", "graphics"),
    ("s_endpgm_ordered_ps_done", "graphics"),
    ("s_rfe_b64 s[8:9]", "trap handler"),
    ("s_rfe_restore_b64 s[8:9], s12", "trap handler"),
    ("s_endpgm_saved", "trap handler"),
    ("s_getreg_b32 s8, hwreg(16)", "trap handler"),
    ("s_setreg_b32 hwreg(0), s8", "reserved"),
    ("s_getreg_b32 s8, hwreg(HW_REG_TRAPSTS)", "exception flags"),
    ("s_sendmsg 3", "MSG_INTERRUPT"),
    ("s_movrels_b32 s8, vcc_lo", "numbered SGPRs"),
    ("s_mov_b32 s8, src_pops_exiting_wave_id", "no value"),
]


@pytest.mark.parametrize(
    ("mnemonic", "line", "reason"), [covering(line.split()[0], line, why) for line, why in REFUSED]
)
def test_refused_by_name(wave, mnemonic, line, reason):
    lines = build("s_cbranch_scc1", 2), line, build("s_nop", 0)
    with faults("illegal-instruction", f"{mnemonic}.*: .*{reason}"):
        wave.run(*lines)
    wave.scc = 1
    wave.run(*lines)
    assert wave.finished


def test_export_is_refused(wave):
    with faults("illegal-instruction", "exp: .*graphics"):
        wave.run(build("exp", 0, v(0), v(1), v(2), v(3)))


# Only bytes can say these. Each has its dwords, and words of the rule that it breaks.
ILLEGAL = {
    "s_mov_b32 null, s8": ([0xBEFD0008], "reserved"),
    "v_add_f32_e64 v0, s0, s1": ([0xD1010000, 0x200], "constant bus .* s0 and s1"),
    "v_cndmask_b32_e32 v0, s0, v1, vcc": ([0x200], "constant bus .* s0 and vcc"),
    "v_cndmask_b32_e32 v0, 0x1234, v1, vcc": ([0x2FF, 0x1234], "constant bus .* 0x1234 and vcc"),
    "v_addc_co_u32_e32 v0, vcc, s0, v1, vcc": ([0x38000200], "constant bus"),
    "v_writelane_b32 v0, s0, s1": ([0xD28A0000, 0x200], "constant bus"),
    "v_readfirstlane_b32 m0, v0": ([0x7EF80500], "only the scalar unit can write M0"),
    "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, 0": ([0xD3C20000, 0x02020300], "inline constant"),
    "v_mfma_f32_16x16x1f32 a[0:15], v0, v1, a[4:19]": ([0xD3C10000, 0x04120300], "partly overlap"),
}


@pytest.mark.parametrize("text", ILLEGAL)
def test_an_illegal_form_faults_with_its_rule_and_its_text(wave, text):
    dwords, rule = ILLEGAL[text]
    with pytest.raises(KernelFault, match=f"{rule}.*\n.*  {re.escape(text)}\n") as caught:
        wave.run(struct.pack(f"<{len(dwords)}I", *dwords))
    assert caught.value.kind == "illegal-instruction"


def test_bytes_that_are_no_instruction_fault(wave):
    with faults("illegal-instruction", "0xffffffff"):
        wave.run(b"\xff" * 4)


def test_float_arithmetic_under_an_exception_trap_is_refused(wave):
    wave.mode |= 1 << 14  # division by zero
    with faults("illegal-instruction", "v_rcp_f32.*exception traps"):
        wave.run(build("v_rcp_f32", v(1), v(0)))
