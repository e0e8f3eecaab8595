"""What is not simulated faults by name when a wave reaches it, and not before."""

import pytest

from gcnsim.isa import Register, build
from tests.support.machine import covering, faults
from tests.support.wave import s, v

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


def test_reserved_operand_is_refused(wave):
    with faults("illegal-instruction", "reserved"):
        wave.run(build("s_mov_b32", Register("null"), s(8)))


def test_bytes_that_are_no_instruction_fault(wave):
    with faults("illegal-instruction", "0xffffffff"):
        wave.run(b"\xff" * 4)


def test_float_arithmetic_under_an_exception_trap_is_refused(wave):
    wave.mode |= 1 << 14  # division by zero
    with faults("illegal-instruction", "v_rcp_f32.*exception traps"):
        wave.run(build("v_rcp_f32", v(1), v(0)))
