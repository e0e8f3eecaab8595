"""Lowers conversions to and from bf16 and the small float formats.

Each value is cut out of its register, widened to f64, scaled, rounded and put in its place.
"""

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.translate.arithmetic import append_field, denormal_mode, insert, with_sign
from gcnsim.engine.translate.vector import (
    from_other_lanes,
    is_out_of_range,
    keeping_exec,
    result_rows,
    source_rows,
)
from gcnsim.isa import Instruction
from gcnsim.isa.symbols import SELECT_DWORD
from gcnsim.isa.traits import Conversion, bits_in
from gcnsim.semantics.state import FP16_OVERFLOW, KEEPS_INPUT_DENORMALS, ROW_BYTES
from gcnsim.semantics.types import f32

_FIRST_BITS = 0, 8, 16, 24, 0, 16, 0  # of each SDWA selection


def lower(out: Emitter, instruction: Instruction) -> None:
    conversion, modifiers, result = (
        instruction.form.conversion,
        instruction.modifiers,
        instruction.operands["vdst"],
    )
    assert conversion
    if is_out_of_range(out, result):
        out.emit("v_nop")
        return
    is_part = modifiers.get("dst_sel", SELECT_DWORD) != SELECT_DWORD
    if is_part or modifiers.get("clamp") or modifiers.get("omod"):
        raise DeferredFault("what a modifier does to this conversion's result is not documented")
    bits = bits_in(conversion.result)
    total = bits * conversion.count
    with keeping_exec(out, instruction), result_rows(out, result) as rows:
        sources = [_source(out, instruction, n) for n in range(len(instruction.sources))]
        scale = sources.pop() if conversion.is_scaled else None
        random = out.compute("v_mov_b32", sources.pop()) if conversion.is_stochastic else None
        packed = out.temporary(-(-total // 32))
        for n in range(conversion.count):
            with out.reusing_temporaries():
                value = _widened(out, instruction, conversion, sources, n)
                if scale is not None:
                    is_narrowing = bits < bits_in(conversion.source)
                    out.emit(
                        "divide_by_scale" if is_narrowing else "multiply_by_scale",
                        value,
                        value,
                        scale,
                    )
                append_field(out, packed, _rounded(out, conversion, value, random), n * bits, bits)
            if random is not None and n + 1 < conversion.count:
                out.emit("v_prng_b32", random, random)
        if total < 32:  # op_sel's top bit chooses a half, and its top two a byte
            part = modifiers["op_sel"] >> (2 if total == 8 else 3)
            insert(out, rows, packed, part * total, total, rows)
        for offset in range(0, total // 32 * ROW_BYTES, ROW_BYTES):
            out.emit("v_mov_b32", rows + offset, packed + offset)


def _source(out: Emitter, instruction: Instruction, position: int) -> int:
    slot, modifiers = instruction.form.slots[1 + position], instruction.modifiers
    rows = source_rows(out, instruction.sources[position], position, slot.type.dwords)
    if position == 0 and "dpp_ctrl" in modifiers:
        rows = from_other_lanes(out, instruction, rows)
    return rows


def _widened(
    out: Emitter, instruction: Instruction, conversion: Conversion, sources: list[int], n: int
) -> int:
    """Return the rows of value number `n` as an f64. Two sources take turns."""
    modifiers, bits = instruction.modifiers, bits_in(conversion.source)
    index, position = divmod(n, len(sources))
    start, total = (
        index * bits + _FIRST_BITS[modifiers.get("src0_sel", SELECT_DWORD)],
        bits * conversion.count,
    )
    if total < 32:  # op_sel's low bits choose a half or a byte
        start += total * (modifiers.get("op_sel", 0) & 32 // total - 1)
    row, shift = sources[position] + start // 32 * ROW_BYTES, out.constant_row(start % 32)
    if start % 32 + bits > 32:
        row = out.compute("v_alignbit_b32", row + ROW_BYTES, row, shift)
    elif bits < 32:
        row = out.compute("v_bfe_u32", row, shift, out.constant_row(bits))
    negate, absolute = (modifiers.get(name, 0) >> position & 1 for name in ("neg", "abs"))
    if (negate or absolute) and conversion.count > len(sources):
        raise DeferredFault("what neg and abs do to packed values is not documented")
    row, value = with_sign(out, row, bits, negate, absolute), out.temporary(2)
    if conversion.source == "f32":
        keeps = denormal_mode(out.mode, f32) & KEEPS_INPUT_DENORMALS
        out.emit("v_cvt_f64_f32", value, row if keeps else out.compute("flush_f32", row))
    else:
        out.emit(f"from_{conversion.source}", value, row)
    return value


def _rounded(out: Emitter, conversion: Conversion, value: int, random: int | None) -> int:
    if conversion.result == "f32":
        return out.compute("v_cvt_f32_f64", value)
    controls = random is not None, bool(out.mode & FP16_OVERFLOW)
    noise = out.constant_row(0) if random is None else random
    return out.compute(f"to_{conversion.result}", value, noise, *map(out.constant_row, controls))
