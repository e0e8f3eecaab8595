"""The opcode tables of the scalar ALU and of program control."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gcnsim.isa.constants import type_named
from gcnsim.isa.form import Flow, Form
from gcnsim.isa.layouts import LITERAL as LITERAL_FIELD
from gcnsim.isa.layouts import SOP1, SOP2, SOPC, SOPK, SOPP, Layout
from gcnsim.isa.registers import EXEC, M0, MODE, SCC, VCC, Register
from gcnsim.isa.slots import (
    B32,
    B64,
    LITERAL,
    SCALAR,
    SCALAR_REGISTER,
    SCALAR_SOURCE,
    Coded,
    Immediate,
    Slot,
    TrailingLiteral,
    Use,
)
from gcnsim.isa.tables.features import Features
from gcnsim.isa.traits import Trait

_RELATIONS = ("eq", "lg", "gt", "ge", "lt", "le")


def forms(features: Features) -> Iterator[Form]:
    for encoding in (_sop1, _sop2, _sopc, _sopk, _sopp, *[_added_by_gfx9] * ("gfx9" in features)):
        for row in encoding():
            yield from row


def _row(
    layout: Layout,
    first: int,
    names: str,
    operands: str | Sequence[Slot] = (),
    *,
    reads: Sequence[Register] = (),
    writes: Sequence[Register] = (),
    updates: Sequence[Register] = (),
    flow: Flow = Flow.NEXT,
    indexed: bool = False,
    traits: Trait = Trait.NONE,
) -> Iterator[Form]:
    """Make a row's forms. `operands` are slots, or a signature where T is the name's last type."""
    for opcode, name in enumerate(names.split(), first):
        if isinstance(operands, str):
            slots = _slots(layout, operands.replace("T", name.rpartition("_")[2]))
        else:
            slots = list(operands)
        yield Form(
            layout,
            opcode,
            f"s_{name}",
            slots,
            reads=(*reads, *updates),
            writes=(*writes, *updates),
            flow=flow,
            indexed=indexed,
            traits=traits,
        )


def _slots(layout: Layout, signature: str) -> list[Slot]:
    """Parse "result = sources". With "+=" the result is also read; "&" marks a register source."""
    result, _, sources = signature.rpartition("=")
    slots: list[Slot] = []
    if result:
        use = Use.UPDATE if result.endswith("+") else Use.WRITE
        type = type_named(result.strip(" +"))
        slots.append(Coded("sdst", layout["sdst"], type, use, accepts=SCALAR))
    for n, source in enumerate(sources.split()):
        accepts = SCALAR_REGISTER if source.startswith("&") else SCALAR_SOURCE | LITERAL
        type = type_named(source.lstrip("&"))
        slots.append(Coded(f"src{n}", layout[f"src{n}"], type, accepts=accepts))
    return slots


def _both_widths(stems: str) -> str:
    return " ".join(f"{stem}_b32 {stem}_b64" for stem in stems.split())


def _each(pattern: str, stems: str | Sequence[str]) -> str:
    return " ".join(map(pattern.format, stems.split() if isinstance(stems, str) else stems))


def _sop1() -> Iterator[Iterator[Form]]:
    yield _row(SOP1, 0, _both_widths("mov"), "T = T", traits=Trait.MOVE)
    yield _row(SOP1, 2, _both_widths("cmov"), "T += T", reads=[SCC])
    yield _row(SOP1, 4, _both_widths("not wqm"), "T = T", writes=[SCC])
    yield _row(SOP1, 8, _both_widths("brev"), "T = T")
    yield _row(SOP1, 10, _both_widths("bcnt0_i32 bcnt1_i32"), "i32 = T", writes=[SCC])
    yield _row(SOP1, 14, _both_widths("ff0_i32 ff1_i32 flbit_i32"), "i32 = T")
    yield _row(SOP1, 20, "flbit_i32 flbit_i32_i64", "i32 = T")
    yield _row(SOP1, 22, "sext_i32_i8 sext_i32_i16", "i32 = b32")
    yield _row(SOP1, 24, _both_widths("bitset0 bitset1"), "T += u32")
    yield _row(SOP1, 28, "getpc_b64", "T =")
    yield _row(SOP1, 29, "setpc_b64", "&T", flow=Flow.INDIRECT_JUMP, traits=Trait.MOVE)
    yield _row(SOP1, 30, "swappc_b64", "T = T", flow=Flow.INDIRECT_CALL, traits=Trait.MOVE)
    yield _row(SOP1, 31, "rfe_b64", "&T", flow=Flow.IRREGULAR, traits=Trait.TRAP_HANDLER)
    saveexec = _each("{}_saveexec_b64", "and or xor andn2 orn2 nand nor xnor")
    yield _row(SOP1, 32, saveexec, "T = T", updates=[EXEC], writes=[SCC])
    yield _row(SOP1, 40, _both_widths("quadmask"), "T = T", writes=[SCC])
    yield _row(SOP1, 42, _both_widths("movrels"), "T = &T", reads=[M0], indexed=True)
    # Unless M0 is zero the named register keeps its value, so liveness must not see a kill.
    yield _row(SOP1, 44, _both_widths("movreld"), "T += T", reads=[M0], indexed=True)
    yield _row(SOP1, 46, "cbranch_join", "&b32", updates=[EXEC, MODE], flow=Flow.IRREGULAR)
    yield _row(SOP1, 48, "abs_i32", "T = T", writes=[SCC])
    yield _row(SOP1, 50, "set_gpr_idx_idx", "u32", updates=[M0], traits=Trait.GPR_INDEX)


def _sop2() -> Iterator[Iterator[Form]]:
    yield _row(SOP2, 0, "add_u32 sub_u32 add_i32 sub_i32", "T = T T", writes=[SCC])
    yield _row(SOP2, 4, "addc_u32 subb_u32", "T = T T", updates=[SCC])
    yield _row(SOP2, 6, "min_i32 min_u32 max_i32 max_u32", "T = T T", writes=[SCC])
    yield _row(SOP2, 10, _both_widths("cselect"), "T = T T", reads=[SCC], traits=Trait.MOVE)
    logic = _both_widths("and or xor andn2 orn2 nand nor xnor")
    yield _row(SOP2, 12, logic, "T = T T", writes=[SCC])
    yield _row(SOP2, 28, _both_widths("lshl lshr"), "T = T u32", writes=[SCC])
    yield _row(SOP2, 32, "ashr_i32 ashr_i64", "T = T u32", writes=[SCC])
    yield _row(SOP2, 34, _both_widths("bfm"), "T = u32 u32")
    yield _row(SOP2, 36, "mul_i32", "T = T T")
    yield _row(SOP2, 37, "bfe_u32 bfe_i32 bfe_u64 bfe_i64", "T = T u32", writes=[SCC])
    yield _row(SOP2, 41, "cbranch_g_fork", "b64 b64", updates=[EXEC, MODE], flow=Flow.IRREGULAR)
    yield _row(SOP2, 42, "absdiff_i32", "T = T T", writes=[SCC])
    yield _row(
        SOP2, 43, "rfe_restore_b64", "b64 b32", flow=Flow.IRREGULAR, traits=Trait.TRAP_HANDLER
    )


def _sopc() -> Iterator[Iterator[Form]]:
    yield _row(SOPC, 0, _each("cmp_{}_i32", _RELATIONS), "T T", writes=[SCC])
    yield _row(SOPC, 6, _each("cmp_{}_u32", _RELATIONS), "T T", writes=[SCC])
    bit_tests = "bitcmp0_b32 bitcmp1_b32 bitcmp0_b64 bitcmp1_b64"
    yield _row(SOPC, 12, bit_tests, "T u32", writes=[SCC])
    yield _row(SOPC, 16, "setvskip", "b32 u32", updates=[MODE])
    index_and_mode = [*_slots(SOPC, "u32"), Immediate("src1", SOPC["src1"], style="gpr_idx")]
    yield _row(
        SOPC, 17, "set_gpr_idx_on", index_and_mode, updates=[M0, MODE], traits=Trait.GPR_INDEX
    )
    yield _row(SOPC, 18, "cmp_eq_u64 cmp_lg_u64", "T T", writes=[SCC])


def _sopk() -> Iterator[Iterator[Form]]:
    result = Coded("sdst", SOPK["sdst"], B32, Use.WRITE, accepts=SCALAR)
    updated = replace(result, use=Use.UPDATE)
    source = replace(result, role="src0", use=Use.READ)
    signed, unsigned, branch, hwreg = (
        Immediate("simm16", SOPK["simm16"], style=style)
        for style in ("signed", "unsigned", "branch", "hwreg")
    )
    yield _row(SOPK, 0, "movk_i32", [result, signed])
    yield _row(SOPK, 1, "cmovk_i32", [updated, signed], reads=[SCC])
    yield _row(SOPK, 2, _each("cmpk_{}_i32", _RELATIONS), [source, signed], writes=[SCC])
    yield _row(SOPK, 8, _each("cmpk_{}_u32", _RELATIONS), [source, unsigned], writes=[SCC])
    yield _row(SOPK, 14, "addk_i32", [updated, signed], writes=[SCC])
    yield _row(SOPK, 15, "mulk_i32", [updated, signed])
    fork = [replace(source, type=B64), branch]
    yield _row(SOPK, 16, "cbranch_i_fork", fork, updates=[EXEC, MODE], flow=Flow.IRREGULAR)
    yield _row(SOPK, 17, "getreg_b32", [result, hwreg], traits=Trait.GETREG)
    set_hwreg = replace(hwreg, use=Use.WRITE)
    yield _row(SOPK, 18, "setreg_b32", [set_hwreg, source], traits=Trait.SETREG)
    literal = TrailingLiteral("literal", LITERAL_FIELD)
    yield _row(SOPK, 20, "setreg_imm32_b32", [set_hwreg, literal], traits=Trait.SETREG)


def _sopp() -> Iterator[Iterator[Form]]:
    number, optional, branch, waitcnt, message, gpr_idx = (
        [Immediate("simm16", SOPP["simm16"], style=style)]
        for style in ("number", "optional", "branch", "waitcnt", "sendmsg", "gpr_idx")
    )
    yield _row(SOPP, 0, "nop", number)
    yield _row(SOPP, 1, "endpgm", optional, flow=Flow.END)
    yield _row(SOPP, 2, "branch", branch, flow=Flow.JUMP)
    yield _row(SOPP, 3, "wakeup")
    yield _row(SOPP, 4, "cbranch_scc0 cbranch_scc1", branch, reads=[SCC], flow=Flow.BRANCH)
    yield _row(SOPP, 6, "cbranch_vccz cbranch_vccnz", branch, reads=[VCC], flow=Flow.BRANCH)
    yield _row(SOPP, 8, "cbranch_execz cbranch_execnz", branch, reads=[EXEC], flow=Flow.BRANCH)
    yield _row(SOPP, 10, "barrier")
    yield _row(SOPP, 11, "setkill", number)
    yield _row(SOPP, 12, "waitcnt", waitcnt)
    yield _row(SOPP, 13, "sethalt sleep setprio", number)
    yield _row(SOPP, 16, "sendmsg sendmsghalt", message, reads=[M0, EXEC], traits=Trait.SENDS_M0)
    yield _row(SOPP, 18, "trap", number, flow=Flow.TRAP)
    yield _row(SOPP, 19, "icache_inv", traits=Trait.INVALIDATE)
    yield _row(SOPP, 20, "incperflevel decperflevel", number)
    yield _row(SOPP, 22, "ttracedata", reads=[M0], traits=Trait.SENDS_M0)
    debug = _each("cbranch_cdbg{}", "sys user sys_or_user sys_and_user")
    yield _row(SOPP, 23, debug, branch, flow=Flow.BRANCH)
    yield _row(SOPP, 27, "endpgm_saved", flow=Flow.END, traits=Trait.TRAP_HANDLER)
    yield _row(SOPP, 28, "set_gpr_idx_off", updates=[MODE], traits=Trait.GPR_INDEX)
    yield _row(SOPP, 29, "set_gpr_idx_mode", gpr_idx, updates=[M0], traits=Trait.GPR_INDEX)


def _added_by_gfx9() -> Iterator[Iterator[Form]]:
    negated = "andn1_saveexec_b64 orn1_saveexec_b64 andn1_wrexec_b64 andn2_wrexec_b64"
    yield _row(SOP1, 51, negated, "T = T", updates=[EXEC], writes=[SCC])
    yield _row(SOP1, 55, "bitreplicate_b64_b32", "b64 = b32")
    yield _row(SOP2, 44, "mul_hi_u32 mul_hi_i32", "T = T T")
    yield _row(SOP2, 46, _each("lshl{}_add_u32", "1 2 3 4"), "T = T T", writes=[SCC])
    yield _row(SOP2, 50, _each("pack_{}_b32_b16", "ll lh hh"), "b32 = b32 b32")
    link = Coded("sdst", SOPK["sdst"], B64, Use.WRITE, accepts=SCALAR)
    target = Immediate("simm16", SOPK["simm16"], style="branch")
    yield _row(SOPK, 21, "call_b64", [link, target], flow=Flow.CALL)
    yield _row(SOPP, 30, "endpgm_ordered_ps_done", flow=Flow.END, traits=Trait.GRAPHICS)
