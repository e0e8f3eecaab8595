"""Negative controls: with any one safeguard taken out, `compare` finds the difference."""

from unittest import mock

import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.analysis import liveness, registers
from gcnsim.strategies.assembly import publish
from instrument import Call, Code
from instrument.assembler import op
from instrument.assembly import Enclosed
from instrument.rewriting import frame, grants, layout, results, saves, sites, trampolines
from instrument.rewriting.padding import in_flight, padder
from instrument.rewriting.startup import prologue
from instrument.snippets import bodies, probes
from tests.instrument.clobbering import Inserting, assembly_probe, overwriting
from tests.instrument.harness import (
    SITE,
    assembled,
    at_the_site,
    crowded,
    output,
    own_rows,
)
from tests.instrument.test_trampolines import MODES, with_a_stack

NOTHING = isa.encode(isa.build("s_nop", 0))
DIFFERS = "where the original has"
S2, V1 = isa.Register("s", 2), isa.Register("v", 1)
NO_WAITS = in_flight.InFlight, "_waitcnt", lambda *_: b""
NO_NOPS = in_flight.InFlight, "_nops", lambda *_: b""
OUT = "s_load_dwordx2 s[2:3], s[0:1], 0\nv_mov_b32 v2, 0\ns_waitcnt lgkmcnt(0)"
LOAD = "global_load_dword v1, v2, s[2:3] offset:2048"  # where no wave stores


def around_the_site(before, after, vgpr="v1", **keywords):
    return assembled(f"{before}\n{SITE}\n{after}\n{publish([], vgpr)}", **keywords)


def calling(*arguments, **keywords):
    return at_the_site(Call(overwriting(*arguments, **keywords), lanes="all"))


def overlooking(overlooked):
    before = liveness.Liveness.before
    return liveness.Liveness, "before", lambda *place: before(*place) & ~overlooked


def load_in_flight():
    load = "s_load_dwordx2 s[2:3], s[0:1], 0\ns_waitcnt lgkmcnt(0)\n"
    load += "global_load_dword v1, v0, s[2:3] offset:2048"  # where no wave stores
    module = around_the_site(
        f"v_lshlrev_b32 v0, 2, v0\n{load}", "s_waitcnt vmcnt(0)\nv_lshrrev_b32 v0, 2, v0"
    )
    return module, calling(vgprs=[1]), NO_WAITS, "waitcnt"


def our_own_load_left_in_flight():
    tool = at_the_site(
        lambda kernel: Code("global_load_dword v1, v[0:1], off", kernel.variable("x"))
    )
    module = around_the_site("v_mov_b32 v1, 1", "")
    return module, tool, NO_WAITS, "waitcnt"


def narrowed_exec():
    sabotage = trampolines.Trampoline, "_written_lanes", lambda _: "active"
    return crowded(12, 8), at_the_site(Code("v_mov_b32 v3, 0", lanes="all")), sabotage, DIFFERS


def the_scalar_cache():
    def not_written_through(mnemonic, *operands, glc=0, **modifiers):
        return op(mnemonic, *operands, **modifiers)

    tool = calling(more="s_dcache_inv")
    return crowded(102, 8), tool, (frame, "op", not_written_through), "scalar-cache"


def an_address_that_the_valu_has_just_restored():
    module = around_the_site(OUT, f"{LOAD}\ns_waitcnt vmcnt(0)", sgprs=40)
    return (
        module,
        at_the_site(Code("v_mov_b32 v5, s2\nv_readfirstlane_b32 s2, v5", changes=[S2])),
        NO_NOPS,
        "hazard",
    )


def an_mfma_in_flight():
    before = "".join(f"v_accvgpr_write_b32 a{n}, 0\n" for n in range(32))
    before += "s_nop 0\nv_mfma_f32_32x32x1f32 a[0:31], v0, v0, a[0:31]"
    module = around_the_site(before, "s_nop 15\ns_nop 0\nv_accvgpr_read_b32 v1, a0", vgprs=32)
    return module, calling(agprs=[0]), NO_NOPS, "hazard"


def vcc():
    return crowded(12, 8), calling(), overlooking(registers.VCC), DIFFERS


def scc():
    return (crowded(12, 8), calling(more="s_cmp_eq_u32 0, 1"), overlooking(registers.SCC), DIFFERS)


def vccz():
    def without_the_rewrite(mnemonic, *operands):
        return NOTHING if operands == (isa.VCC, isa.VCC) else op(mnemonic, *operands)

    module = around_the_site("v_mov_b32 v1, 1\ns_mov_b64 vcc, 1", "s_cbranch_vccz 0")
    return module, calling(range(102)), (saves, "op", without_the_rewrite), "stale VCCZ"


def vccz_after_a_change_to_half_of_vcc():
    module = around_the_site("v_mov_b32 v1, 1\ns_mov_b64 vcc, 0", "s_cbranch_vccz 0")
    tool = at_the_site(Code("s_mov_b32 vcc_lo, 0", changes=[isa.VCC]))
    return module, tool, (bodies.Body, "splits_vcc", property(lambda _: False)), "stale VCCZ"


def m0_straight_from_a_lane():
    def to_m0_at_once(mnemonic, *operands):
        """The encoder refuses this, so the register's code is patched in."""
        code = op(mnemonic, *operands)
        return bytes([124, *code[1:]]) if mnemonic == "v_readlane_b32" else code

    return crowded(102, 8), calling(), (saves, "op", to_m0_at_once), "only the scalar unit"


def a_users_load_in_flight_across_a_call():
    def loading(kernel):
        return Code("global_load_dword v5, v[0:1], off", kernel.variable("x"))

    callee = "f: v_mov_b32 v5, 1\ns_setpc_b64 s[30:31]"
    module = assembled(f"{SITE}\ns_call_b64 s[30:31], f\n{publish([])}", callee)
    return (
        module,
        at_the_site(loading),
        (in_flight.InFlight, "drain", lambda *_, **__: b""),
        "waitcnt",
    )


def a_wait_that_counted_on_a_removed_load():
    def remove(kernel):
        kernel.replace(next(step for step in kernel.steps if "v7" in str(step.instruction)))

    loads = f"{OUT}\n{LOAD}\n{LOAD.replace('v1', 'v7')}\ns_waitcnt vmcnt(1)"
    module = assembled(f"{loads}\nv_add_u32 v1, v1, v0\n{publish([], 'v1')}")
    return module, Inserting(remove), (padder.Padder, "_in_place_of", lambda *_: b""), "waitcnt"


def a_results_idle_lanes():
    def overlooking_the_clobber(self, trampoline, returned, result, _):
        delivery(self, trampoline, returned, result, 0)

    delivery, probe = results.Delivery.__init__, overwriting(vgprs=[1], more="s_mov_b64 exec, 0")
    sabotage = results.Delivery, "__init__", overlooking_the_clobber
    return crowded(12, 8), at_the_site(Call(probe, result=V1)), sabotage, DIFFERS


def m0():
    return crowded(12, 8), calling(), overlooking(registers.M0), DIFFERS


def agprs():
    return (crowded(12, 8, 8), calling(agprs=[3]), overlooking(registers.AGPRS), DIFFERS)


def a_write_in_some_lanes_taken_for_all():
    module = around_the_site("v_mov_b32 v1, 1\ns_mov_b64 exec, 1", "v_mov_b32 v1, 2")
    return (module, calling(vgprs=[1]), (liveness, "_in_all_lanes", lambda live: live), DIFFERS)


def a_callees_callee():
    text = "s_call_b64 s[4:5], 1f\ns_branch 2f\n1: s_mov_b32 s9, 0\ns_setpc_b64 s[4:5]\n2:"
    sabotage = probes, "Enclosed", lambda code, _, __: Enclosed(code, [], 0b11 << 4 | 0b11 << 30)
    return (crowded(12, 8), at_the_site(Call(assembly_probe(text))), sabotage, DIFFERS)


def a_long_jump_through_the_return_address():
    def through_s30(site, count, *_, **__):
        return [isa.Register("s", 30, 2), isa.Register("s", 28, 2)][:count]

    callee = "f: s_cbranch_execnz 1f\n.fill 40, 4, 0xbf800000\n1: s_setpc_b64 s[30:31]"
    module = assembled(f"s_call_b64 s[30:31], f\n{publish([])}", callee)
    return module, at_the_site(), (sites.PatchSite, "dead_pairs", through_s30), DIFFERS


def a_frame_too_small_for_the_callee():
    sabotage = probes.ProbeLibrary, "_stack_size", lambda *_: 64
    return crowded(12, 8), at_the_site(with_a_stack(100)), sabotage, "aperture-violation"


def the_block_among_the_special_registers():
    def only_below_vcc(grant, _):
        grant._reserved, grant._vcc = 2, registers.VCC

    sabotage = grants.Grant, "reserve_specials", only_below_vcc
    return crowded(26, 8, 8), calling(range(20), range(8)), sabotage, "register-grant"


def the_waves_offset():
    def shared_by_all(self, result, name):
        return [op("s_mov_b64", result, prologue._place(self.descriptor, name))]

    sabotage = prologue.Prologue, "_for_this_wave", shared_by_all
    return crowded(12, 8, 8), calling(vgprs=range(8)), sabotage, "aperture-violation"


def user_sgprs_left_shifted():
    module = assembled(f"{SITE}\n{own_rows()}\n{publish(['s2'])}")
    sabotage = prologue.Prologue, "_move_back", lambda _: []
    return module, at_the_site(with_a_stack()), sabotage, DIFFERS


def an_offset_past_the_immediate():
    module = crowded(12, 8, 8, frame="mubuf", size=4096, top=24)
    sabotage = frame, "_rebased", lambda offset: (0, offset % 4096)
    return module, calling(vgprs=range(8)), sabotage, "loads v"


def a_frame_above_a_dynamic_stack():
    module = crowded(12, 8, 8, frame="mubuf", size=16, top=32, uses_dynamic_stack=1)
    sabotage = frame.ScratchFrame, "shift", 0
    return module, calling(vgprs=range(8)), sabotage, "loads v"


def gpr_indexing():
    module = assembled(f"{MODES['indexing']}\n{publish([], 'v1')}")
    sabotage = trampolines.Trampoline, "initial_mode", lambda _: []
    return module, calling(vgprs=[4]), sabotage, DIFFERS


CASES = [
    load_in_flight,
    our_own_load_left_in_flight,
    narrowed_exec,
    the_scalar_cache,
    an_address_that_the_valu_has_just_restored,
    an_mfma_in_flight,
    vcc,
    vccz,
    vccz_after_a_change_to_half_of_vcc,
    m0_straight_from_a_lane,
    a_users_load_in_flight_across_a_call,
    a_wait_that_counted_on_a_removed_load,
    a_results_idle_lanes,
    scc,
    m0,
    agprs,
    a_write_in_some_lanes_taken_for_all,
    a_callees_callee,
    a_long_jump_through_the_return_address,
    a_frame_too_small_for_the_callee,
    the_block_among_the_special_registers,
    the_waves_offset,
    user_sgprs_left_shifted,
    an_offset_past_the_immediate,
    a_frame_above_a_dynamic_stack,
    gpr_indexing,
]


def compared(module, tool):
    """Two waves are resident at once."""
    patched = instrument.apply(module, tool)
    return gcnsim.compare(module["k"], patched["k"], output(), grid=2, block=128)


@pytest.fixture(autouse=True)
def fresh_probes(monkeypatch):
    """The analysis of a probe is kept, and a sabotaged one must neither be skipped nor kept."""
    body = probes.ProbeLibrary.body

    def afresh(library, name):
        with mock.patch.object(library, "_bodies", {}):
            return body(library, name)

    monkeypatch.setattr(probes.ProbeLibrary, "body", afresh)


@pytest.mark.parametrize("case", CASES)
def test_compare_catches_the_lack_of_a_safeguard(case, monkeypatch):
    monkeypatch.setattr(layout, "_REACH", range(-128, 128))
    module, tool, sabotage, complaint = case()
    verdict = compared(module, tool)
    assert verdict.equivalent, str(verdict)
    assert not verdict.other.findings

    monkeypatch.setattr(*sabotage)
    verdict = compared(module, tool)
    assert not verdict.equivalent
    assert complaint in str(verdict)
