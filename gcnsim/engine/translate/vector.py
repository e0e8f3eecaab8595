"""Lowers vector ALU instructions.

Every encoding of an opcode runs the same handler. SDWA, DPP, op_sel, sign modifiers and GPR
indexing are micro-ops before and after it, which pass values through temporary rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import (
    TOWARD_ZERO,
    apply,
    high_half,
    insert,
    source_types,
    with_sign,
)
from gcnsim.isa import EXEC, Instruction, Operand, Register, Trait
from gcnsim.isa.registers import RELATIVE
from gcnsim.isa.symbols import SELECT_DWORD, UNUSED_PRESERVE, UNUSED_SEXT
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.alu.cross_lane import dpp_enabled, dpp_sources
from gcnsim.semantics.state import GPR_INDEXING, LANES, ROW_BYTES
from gcnsim.semantics.types import Type, bit, dwords_of

# The first bit and the size of each SDWA selection.
_SELECTIONS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32))
_DESTINATION = 3  # its bit in op_sel, and in M0's indexing mode


def lower(out: Emitter, instruction: Instruction) -> None:
    _SPECIAL.get(instruction.semantic, _lanewise)(out, instruction)


def source_rows(out: Emitter, operand: Operand, position: int, dwords: int = 1) -> int:
    if out.mode & GPR_INDEXING and isinstance(operand, Register) and operand.file == "v":
        return out.compute(
            "read_indexed", operand.index, operand.count, position, rows=operand.count
        )
    return out.rows(operand, dwords)


@contextmanager
def result_rows(out: Emitter, register: Operand, position: int = _DESTINATION) -> Iterator[int]:
    """Yield the rows to write a result to, which start with the register's value."""
    assert isinstance(register, Register)
    if out.mode & GPR_INDEXING and register.file == "v":
        rows = source_rows(out, register, position)
        yield rows
        out.emit("write_indexed", rows, register.index, register.count, position)
    else:
        yield out.destination(register)


@contextmanager
def keeping_exec(out: Emitter, instruction: Instruction) -> Iterator[None]:
    """Give EXEC back after DPP has narrowed it to the lanes that write a result."""
    saved = "dpp_ctrl" in instruction.modifiers and out.compute("s_mov_b64", out.destination(EXEC))
    yield
    if saved:
        out.emit("s_mov_b64", out.destination(EXEC), saved)


def _lanewise(out: Emitter, instruction: Instruction) -> None:
    modifiers, destinations = instruction.modifiers, instruction.destinations
    handler = HANDLERS[instruction.form.base_op]
    if any(is_out_of_range(out, register) for register in destinations):
        out.emit("v_nop")
        return
    roles = [role for role in instruction.operands if role not in ("vdst", "sdst")]
    kinds = source_types(handler)
    with keeping_exec(out, instruction):
        sources = [_source(out, instruction, *each) for each in zip(roles, kinds, strict=False)]
        if "bitop3" in modifiers:
            sources.append(out.constant_row(modifiers["bitop3"]))
        kind, others = handler.results[0], [out.destination(each) for each in destinations[1:]]
        with result_rows(out, destinations[0]) as result:
            placement = None if kind is bit else _placement(instruction, kind)
            value = out.temporary() if placement else result
            # An opcode that accumulates has one source too few, and its destination stands in.
            apply(out, handler, [value, *others], [*sources, result], modifiers)
            if placement:
                _place(out, value, result, *placement)
    if Trait.CMPX in instruction.traits:
        out.emit("s_mov_b64", out.destination(EXEC), result)


def is_out_of_range(out: Emitter, register: Operand) -> bool:
    assert isinstance(register, Register)
    return register.file in ("s", "v", "a") and out.config.place(register) is None


def _source(out: Emitter, instruction: Instruction, role: str, kind: Type) -> int:
    operand, modifiers = instruction.operands[role], instruction.modifiers
    if kind is bit:
        return out.scalar(operand, 2)
    if role == "literal":
        return out.rows(operand)
    position = int(role[-1])
    indexed_as = 2 if position == 1 and Trait.LITERAL_FACTOR in instruction.traits else position
    rows = source_rows(out, operand, indexed_as, dwords_of(kind))

    def flag(name: str) -> int:
        return modifiers.get(name, 0) >> position & 1

    if position == 0 and "dpp_ctrl" in modifiers:
        rows = from_other_lanes(out, instruction, rows, dwords_of(kind))
    if (selection := modifiers.get(f"{role}_sel", SELECT_DWORD)) != SELECT_DWORD:
        extract = "v_bfe_i32" if flag("sext") else "v_bfe_u32"
        rows = out.compute(extract, rows, *map(out.constant_row, _SELECTIONS[selection]))
    if flag("op_sel") and kind.bitwidth == 16:
        rows = high_half(out, rows)
    if position < 2 and instruction.semantic == "v_dot2c_f32_bf16":  # abs negates the high half
        return with_sign(out, with_sign(out, rows, 16, flag("neg"), 0), 32, flag("abs"), 0)
    if position < 2 and instruction.semantic == "v_dot2c_f32_f16" and (flag("neg") or flag("abs")):
        raise DeferredFault("what neg and abs do to a pair of halves is not documented")
    return with_sign(out, rows, kind.bitwidth, flag("neg"), flag("abs"))


def from_other_lanes(out: Emitter, instruction: Instruction, rows: int, dwords: int = 1) -> int:
    modifiers = instruction.modifiers
    sources = dpp_sources(modifiers["dpp_ctrl"])
    assert sources is not None  # a reserved control does not decode
    enabled = out.constant(dpp_enabled(modifiers["row_mask"], modifiers["bank_mask"]))
    fetched, controls = (
        out.temporary(dwords),
        (out.table(sources), enabled, modifiers["bound_ctrl"]),
    )
    saved = dwords > 1 and out.compute("s_mov_b64", out.scalar(EXEC))
    for offset in range(0, dwords * ROW_BYTES, ROW_BYTES):
        if offset:  # the fetch of the low half has narrowed EXEC
            out.emit("s_mov_b64", out.destination(EXEC), saved)
        out.emit("dpp_fetch", fetched + offset, rows + offset, *controls)
    return fetched


def _placement(instruction: Instruction, kind: Type) -> tuple[int, int, int] | None:
    """If a result fills part of a register, return its first bit, size and `dst_unused`."""
    modifiers = instruction.modifiers
    if modifiers.get("dst_sel", SELECT_DWORD) != SELECT_DWORD:
        return *_SELECTIONS[modifiers["dst_sel"]], modifiers["dst_unused"]
    # Any other 16-bit result clears the high half.
    if kind.bitwidth == 16 and (
        "op_sel" in modifiers or Trait.KEEPS_HIGH_HALF in instruction.traits
    ):
        return 16 * (modifiers.get("op_sel", 0) >> _DESTINATION & 1), 16, UNUSED_PRESERVE
    return None


def _place(out: Emitter, value: int, result: int, start: int, size: int, unused: int) -> None:
    if unused == UNUSED_SEXT:
        value = out.compute("v_bfe_i32", value, out.constant_row(0), out.constant_row(size))
        out.emit("v_lshlrev_b32", result, out.constant_row(start), value)
    else:
        base = result if unused == UNUSED_PRESERVE else out.constant_row(0)
        insert(out, result, value, start, size, base)


def _read_lane(out: Emitter, instruction: Instruction) -> None:
    operands = instruction.operands
    result, source = out.destination(operands["sdst"]), source_rows(out, operands["src0"], 0)
    out.emit(instruction.semantic, result, source, out.scalar(operands.get("src1", EXEC)))


def _write_lane(out: Emitter, instruction: Instruction) -> None:
    with result_rows(out, instruction.operands["vdst"]) as result:
        out.emit("v_writelane_b32", result, *map(out.scalar, instruction.sources))


def _swap(out: Emitter, instruction: Instruction) -> None:
    first, second = instruction.operands["vdst"], instruction.operands["src0"]
    if is_out_of_range(out, first) or is_out_of_range(out, second):
        out.emit("v_nop")
        return
    with result_rows(out, first) as a, result_rows(out, second, 0) as b:
        held = out.compute("v_mov_b32", a)
        out.emit("v_mov_b32", a, b)
        out.emit("v_mov_b32", b, held)


def _quad_masked_sad(out: Emitter, instruction: Instruction) -> None:
    """Emit the 128-bit result as four v_msad_u8, on a window that slides by a byte."""
    window, reference, sums = (
        source_rows(out, instruction.sources[n], n, dwords) for n, dwords in enumerate((2, 1, 4))
    )
    totals = out.temporary(4)
    for n in range(4):
        part = out.compute("v_alignbyte_b32", window + ROW_BYTES, window, out.constant_row(n))
        sources = part, reference, sums + n * ROW_BYTES
        apply(out, HANDLERS["v_msad_u8"], [totals + n * ROW_BYTES], sources, instruction.modifiers)
    with result_rows(out, instruction.operands["vdst"]) as result:
        for n in range(4):
            out.emit("v_mov_b32", result + n * ROW_BYTES, totals + n * ROW_BYTES)


def _pack(out: Emitter, instruction: Instruction, name: str, rounding: int | None = None) -> None:
    """Pack a half from each source. As for any packed result, omod is ignored."""
    handler, clamp = HANDLERS[name], {"clamp": instruction.modifiers["clamp"]}
    low, high = halves = out.temporary(), out.temporary()
    for role, half in zip(("src0", "src1"), halves, strict=True):
        source = _source(out, instruction, role, *source_types(handler))
        apply(out, handler, [half], [source], clamp, rounding=rounding)
    with result_rows(out, instruction.operands["vdst"]) as result:
        out.emit("v_lshl_or_b32", result, high, out.constant_row(16), low)


def _swap_lanes(out: Emitter, instruction: Instruction, distance: int) -> None:
    """Swap the first register's lanes that have the bit `distance` with the second's others."""
    first, second = instruction.operands["vdst"], instruction.operands["src0"]
    if is_out_of_range(out, first) or is_out_of_range(out, second):
        out.emit("v_nop")
        return
    modifiers, partners = instruction.modifiers, out.table([n ^ distance for n in range(LANES)])
    upper = sum(1 << lane for lane in range(LANES) if lane & distance)
    with result_rows(out, first) as a, result_rows(out, second, 0) as b:
        before = [out.compute("copy", each, ROW_BYTES) for each in (b, a)]
        for result, source, lanes in zip((a, b), before, (upper, ~upper), strict=True):
            saved, enabled = out.compute("s_mov_b64", out.scalar(EXEC)), out.constant(lanes)
            if modifiers.get("fi"):  # which fetches from inactive lanes too
                moved = out.compute("gather", source, partners, 1)
                out.emit("s_and_b64", out.destination(EXEC), out.temporary(), saved, enabled)
            else:
                bound = modifiers.get("bound_ctrl", 0)
                moved = out.compute("dpp_fetch", source, partners, enabled, bound)
            out.emit("v_mov_b32", result, moved)
            out.emit("s_mov_b64", out.destination(EXEC), saved)


def _move_relative(out: Emitter, instruction: Instruction) -> None:
    result, source = instruction.operands["vdst"], instruction.operands["src0"]
    assert isinstance(result, Register)
    if isinstance(source, Register) and Trait.RELATIVE_SOURCE in instruction.traits:
        value = out.compute("read_indexed", source.index, 1, RELATIVE)
    else:
        value = out.rows(source)
    if Trait.RELATIVE_RESULT not in instruction.traits:
        out.emit("v_mov_b32", out.destination(result), value)
        return
    row = out.compute("read_indexed", result.index, 1, RELATIVE)
    out.emit("v_mov_b32", row, value)
    out.emit("write_indexed", row, result.index, 1, RELATIVE)


_SPECIAL: dict[str, Callable[[Emitter, Instruction], None]] = {
    **dict.fromkeys(("v_nop", "v_clrexcp"), lambda out, _: out.emit("v_nop")),
    "v_readlane_b32": _read_lane,
    "v_readfirstlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    "v_swap_b32": _swap,
    "v_permlane16_swap_b32": partial(_swap_lanes, distance=16),
    "v_permlane32_swap_b32": partial(_swap_lanes, distance=32),
    **dict.fromkeys(("v_movreld_b32", "v_movrels_b32", "v_movrelsd_b32"), _move_relative),
    "v_pack_b32_f16": partial(_pack, name="move_f16"),
    "v_cvt_pkrtz_f16_f32": partial(_pack, name="v_cvt_f16_f32", rounding=TOWARD_ZERO),
    "v_mqsad_u32_u8": _quad_masked_sad,
}
