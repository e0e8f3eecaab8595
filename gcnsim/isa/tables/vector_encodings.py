"""Makes the e32, e64, SDWA and DPP forms of a vector opcode.

Most of it follows from the types. A row's words state the rest. They are the members of `Trait`,
in lower case, and these:

    clamp, no_clamp   VOP3 has clamp though no operand is a float, or lacks it though one is
    omod, no_omod     VOP3 has omod though the result is an integer, or lacks it for a float
    op_sel            VOP3 has op_sel, and clamp
    byte_sel          op_sel has four bits, however many sources there are
    sext              LLVM calls the neg bit of an integer source sext
    select, no_signs  neg and abs apply to sources that are bits, or do not apply to floats
    compare, mask_out a lane mask is the result, or a second result
    literal_addend    a literal follows the sources
    truth_table       VOP3 has `bitop3` in place of neg, abs and omod
    flop, fused       on floats it counts as one operation, or as two
    multiply, wide_multiply    its cost, as `transcendental` is; 64-bit types make it "double"
    e32_only, no_e64, no_sdwa, no_dpp          forms that do not exist
    source_sel_only   SDWA selects only from the source
    no_suffix         LLVM prints no _e32 or _e64
"""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cached_property

from gcnsim.isa import layouts
from gcnsim.isa.constants import type_named
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import Field, Layout
from gcnsim.isa.registers import EXEC, FIRST_VGPR, M0, MODE, VCC
from gcnsim.isa.slots import (
    AGPR,
    B32,
    B64,
    LDS_DIRECT,
    LITERAL,
    SCALAR,
    SCALAR_REGISTER,
    SCALAR_SOURCE,
    VECTOR_SOURCE,
    VGPR,
    Coded,
    ImpliedVcc,
    Modifier,
    SdwaCompareResult,
    Slot,
    TrailingLiteral,
    Use,
    plain,
    shared_modifier,
    vgpr,
)
from gcnsim.isa.symbols import SELECT_DWORD, UNUSED_PRESERVE
from gcnsim.isa.tables.features import Features
from gcnsim.isa.traits import Conversion, Cost, Trait

_FIRST_VOP3_OPCODE = {layouts.VOPC: 0, layouts.VOP2: 256, layouts.VOP1: 320}
_SDWA = {
    layouts.VOP1: layouts.VOP1_SDWA,
    layouts.VOP2: layouts.VOP2_SDWA,
    layouts.VOPC: layouts.VOPC_SDWA,
}
_DPP = {
    layouts.VOP1: layouts.VOP1_DPP,
    layouts.VOP2: layouts.VOP2_DPP,
    layouts.VOPC: layouts.VOPC_DPP,  # the manual has it (13.3.9), though LLVM does not
}

_DPP_IDENTITY = 0xE4
_DPP_CONTROLS = frozenset(
    {*range(0x130), *range(0x130, 0x140, 4), *range(0x140, 0x144)} - {0x100, 0x110, 0x120}
)
_ROW_BROADCASTS = frozenset(range(0x150, 0x160))  # from CDNA2 on; all that 64-bit data can have


class VectorOpcode:
    """One opcode of a row, from which each of its forms is made."""

    def __init__(
        self,
        mnemonic: str,
        signature: str,
        words: str = "",
        base_op: str = "",
        conversion: Conversion | None = None,
    ) -> None:
        result, _, sources = signature.replace("T", mnemonic.rpartition("_")[2]).partition("=")
        self.mnemonic, self.words, self.traits = mnemonic, {*words.split()}, Trait.among(words)
        self.semantic, self.conversion = mnemonic, conversion
        self.base_op = base_op or mnemonic.replace("v_cmpx_", "v_cmp_").replace("v_pk_", "v_")
        self.result = type_named(result.strip(" +")) if result else None
        self.use = Use.UPDATE if result.endswith("+") else Use.WRITE
        self.sources = [type_named(name) for name in sources.split()]
        self.float_result = self.result is not None and self.result.is_float
        # Masks over the sources, as neg, abs and sext are.
        self.all_sources = (1 << len(self.sources)) - 1
        floats = sum(type.is_float << n for n, type in enumerate(self.sources))
        self.signable = (
            self.all_sources if "select" in self else 0 if "no_signs" in self else floats
        )
        self.uses_floats = self.float_result or floats != 0

    def __contains__(self, word: str) -> bool:
        return word in self.words

    @cached_property
    def _cost(self) -> Cost | None:
        data = self.sources if "compare" in self else [self.result, *self.sources]
        is_double = "swap" in self or any(type and type.bits == 64 for type in data)
        if "transcendental" in self:
            return "double_transcendental" if is_double else "transcendental"
        if "multiply" in self:
            return "multiply"
        return "wide_multiply" if "wide_multiply" in self else "double" if is_double else None

    @property
    def is_wide(self) -> bool:
        """Whether any of its data has more than 32 bits. A comparison's mask is no data."""
        data = self.sources if "compare" in self else [self.result, *self.sources]
        return any(type and type.dwords > 1 for type in data)

    @cached_property
    def _flops(self) -> tuple[str, int] | None:
        if not self.float_result or not ("flop" in self or "fused" in self):
            return None
        source = self.sources[0]
        return f"f{32 if 'mixed' in self else source.bits}", source.count * (1 + ("fused" in self))

    def form(
        self, layout: Layout, opcode: int, slots: list[Slot], modifiers: list[Modifier], suffix: str
    ) -> Form:
        implicit = {
            EXEC: "lane_select" not in self,
            MODE: self.uses_floats or bool(self.conversion),
            VCC: "reads_vcc" in self,
            M0: (indexed := "relative_source" in self or "relative_result" in self),
        }
        return Form(
            layout,
            opcode,
            self.mnemonic,
            slots,
            [modifier for modifier in modifiers if modifier.only],
            suffix=suffix,
            reads=[register for register, is_read in implicit.items() if is_read],
            writes=[EXEC] if "cmpx" in self else [],
            indexed=indexed,
            semantic=self.semantic,
            base_op=self.base_op,
            conversion=self.conversion,
            traits=self.traits,
            cost=self._cost,
            flops=self._flops,
        )


def encodings(
    operation: VectorOpcode, layout: Layout, opcode: int, features: Features
) -> Iterator[Form]:
    """Yield every form of an opcode whose shortest encoding is `layout`."""
    if layout is layouts.VOP3A:
        yield _e64(operation, opcode, "")
        return
    if "e32_only" in operation:
        yield _e32(operation, layout, opcode, "")
        return
    bare = "no_suffix" in operation
    yield _e32(operation, layout, opcode, "" if bare else "_e32")
    if "no_e64" not in operation:
        yield _e64(operation, _FIRST_VOP3_OPCODE[layout] + opcode, "" if bare else "_e64")
    if "no_sdwa" not in operation and not operation.is_wide:
        yield sdwa(operation, _SDWA[layout], opcode, "gfx9" in features)
    controls = _ROW_BROADCASTS if "cdna2" in features and "compare" not in operation else set()
    if (controls := controls if operation.is_wide else controls | _DPP_CONTROLS) and (
        "no_dpp" not in operation
    ):
        yield _dpp(operation, _DPP[layout], opcode, "" if bare else "_dpp", controls)


def _source(operation: VectorOpcode, n: int, field: Field, accepts: frozenset[str]) -> Coded:
    if "swap" in operation:
        return Coded(f"src{n}", field, use=Use.EXCHANGE, accepts=VGPR)
    if "agpr_move" in operation:
        accepts = AGPR
    elif "relative_source" in operation:
        accepts = VGPR
    elif "lane_read" in operation and n == 0:
        accepts = VGPR | LDS_DIRECT
    elif "lane_read" in operation or "lane_write" in operation:
        accepts = SCALAR_SOURCE
    elif operation.sources[n].dwords > 2:
        accepts = VGPR
    return Coded(f"src{n}", field, operation.sources[n], accepts=accepts)


def _result(operation: VectorOpcode, layout: Layout) -> list[Slot]:
    if operation.result is None:
        return []
    if "compare" in operation or "lane_read" in operation:
        return [Coded("sdst", layout["vdst"], operation.result, Use.WRITE, accepts=SCALAR)]
    if "agpr_move" in operation:
        return [Coded("vdst", layout["vdst"], B32, Use.WRITE, accepts=AGPR, flip=FIRST_VGPR)]
    return [vgpr("vdst", layout["vdst"], operation.result, operation.use)]


def _short_slots(operation: VectorOpcode, layout: Layout, sources: list[Slot]) -> list[Slot]:
    """Return the slots of the encodings in which lane masks are always VCC."""
    slots = [] if "compare" in operation else _result(operation, layout)
    if "compare" in operation or "mask_out" in operation:
        slots.append(ImpliedVcc("sdst", Field(), B64, Use.WRITE))
    slots += sources
    if "mask_in" in operation:
        slots.append(ImpliedVcc("src2", Field(), B64))
    return slots


def _vgpr_sources(operation: VectorOpcode, layout: Layout) -> list[Slot]:
    return [vgpr(f"src{n}", layout[f"src{n}"], type) for n, type in enumerate(operation.sources)]


def _sign_modifiers(operation: VectorOpcode, layout: Layout) -> list[Modifier]:
    modifiers = [
        shared_modifier(name, layout[name], only=operation.signable)
        for name in ("neg", "abs")
        if name in layout.fields
    ]
    integers = operation.all_sources & ~operation.signable
    if "sext" in layout.fields:
        modifiers.append(shared_modifier("sext", layout["sext"], only=integers))
    elif "sext" in operation:
        modifiers.append(shared_modifier("sext", layout["neg"], only=integers))
    return modifiers


def _e32(operation: VectorOpcode, layout: Layout, opcode: int, suffix: str) -> Form:
    sources = _vgpr_sources(operation, layout)
    if sources:
        sources[0] = _source(operation, 0, layout["src0"], VECTOR_SOURCE | LITERAL)
    if "literal_factor" in operation or "literal_addend" in operation:
        literal = TrailingLiteral("literal", layouts.LITERAL, operation.sources[0])
        sources.insert(1 if "literal_factor" in operation else 2, literal)
    return operation.form(layout, opcode, _short_slots(operation, layout, sources), [], suffix)


def _e64(operation: VectorOpcode, opcode: int, suffix: str) -> Form:
    layout = layouts.VOP3B if "mask_out" in operation else layouts.VOP3A
    slots = _result(operation, layout)
    if "mask_out" in operation:
        slots.append(Coded("sdst", layout["sdst"], B64, Use.WRITE, accepts=SCALAR))
    for n in range(len(operation.sources)):
        slots.append(_source(operation, n, layout[f"src{n}"], VECTOR_SOURCE))
    if "mask_in" in operation:
        slots.append(Coded("src2", layout["src2"], B64, accepts=SCALAR_REGISTER - {"exec"}))

    modifiers = _sign_modifiers(operation, layout)
    if "truth_table" in operation:
        modifiers += plain(layout, "bitop3")
    if "lane_swap" in operation:
        modifiers += plain(layout, "bound_ctrl fi")
    if "op_sel" in operation:
        sources = 0b111 if "byte_sel" in operation else operation.all_sources
        modifiers.append(shared_modifier("op_sel", layout["op_sel"], only=sources | 0b1000))
    may_clamp = operation.uses_floats or "clamp" in operation or "op_sel" in operation
    if may_clamp and "no_clamp" not in operation:
        modifiers += plain(layout, "clamp")
    if (operation.float_result and "no_omod" not in operation) or "omod" in operation:
        modifiers += plain(layout, "omod")
    return operation.form(layout, opcode, slots, modifiers, suffix)


def sdwa(operation: VectorOpcode, layout: Layout, opcode: int, is_gfx9: bool = True) -> Form:
    """Make the SDWA form. GFX8's takes only VGPRs, has no omod, and compares into VCC."""

    def select(name: str) -> Modifier:
        return shared_modifier(name, layout[name], default=SELECT_DWORD, choices=range(7))

    roles = [f"src{n}" for n in range(len(operation.sources))]
    sources: list[Slot] = []
    for n, role in enumerate(roles):
        source = _source(operation, n, layout[role] + layout[f"{role}_is_scalar"], VECTOR_SOURCE)
        in_vgprs = vgpr(role, layout[role], source.type)
        sources.append(replace(source, flip=FIRST_VGPR) if is_gfx9 else in_vgprs)
    slots = _short_slots(operation, layout, sources)
    modifiers = _sign_modifiers(operation, layout)
    if "compare" in operation and not is_gfx9:
        modifiers += plain(layout, "clamp")
    elif "compare" in operation:
        slots[0] = SdwaCompareResult("sdst", layout["sdst"], B64, Use.WRITE, accepts=SCALAR)
    else:
        modifiers += plain(layout, "clamp omod" if operation.float_result and is_gfx9 else "clamp")
    if "compare" not in operation and "source_sel_only" not in operation:
        modifiers += [
            select("dst_sel"),
            shared_modifier(
                "dst_unused", layout["dst_unused"], default=UNUSED_PRESERVE, choices=range(3)
            ),
        ]
    modifiers += [select(f"{role}_sel") for role in roles]
    suffix = "_sdwa" if is_gfx9 or "compare" not in operation else ""
    form = operation.form(layout, opcode, slots, modifiers, suffix)
    if "source_sel_only" in operation:
        form.modifiers = [each for each in form.modifiers if each.name != "sext"]
        form.filler = layout["dst_sel"].put(SELECT_DWORD)
        form.ignored = layout["dst_sel"].mask | layout["dst_unused"].mask | layout["sext"].mask
    return form


def _dpp(
    operation: VectorOpcode, layout: Layout, opcode: int, suffix: str, controls: Set[int]
) -> Form:
    slots = _short_slots(operation, layout, _vgpr_sources(operation, layout))
    if slots and "compare" not in operation:
        slots[0] = replace(slots[0], use=Use.UPDATE)  # lanes with no source keep their value
    default = _DPP_IDENTITY if _DPP_IDENTITY in controls else min(controls)
    modifiers = [
        *_sign_modifiers(operation, layout),
        shared_modifier(
            "dpp_ctrl", layout["dpp_ctrl"], default=default, choices=frozenset(controls)
        ),
        shared_modifier("row_mask", layout["row_mask"], default=0xF),
        shared_modifier("bank_mask", layout["bank_mask"], default=0xF),
        *plain(layout, "bound_ctrl"),
    ]
    return operation.form(layout, opcode, slots, modifiers, suffix)
