"""Emits one vector operation on rows, with what MODE and the result modifiers add around it."""

import functools
import struct
from collections.abc import Mapping, Sequence

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.isa import VCC
from gcnsim.semantics import HANDLERS, Handler
from gcnsim.semantics.state import (
    DX10_CLAMP,
    EXCEPTION_TRAPS,
    FP16_OVERFLOW,
    IEEE,
    KEEPS_INPUT_DENORMALS,
    KEEPS_OUTPUT_DENORMALS,
    LANES,
    ROW_BYTES,
)
from gcnsim.semantics.types import FLOATS, Type, dwords_of, f16, f32, f64

_RESERVED_NAMES = ("vcc", "lane", "ieee")
_OMOD_FACTORS = {1: 2.0, 2: 4.0, 3: 0.5}
_STRUCT_CODES = {f16: "<e", f32: "<f", f64: "<d"}
_NEAREST, TOWARD_ZERO = 0, 3


@functools.cache
def source_types(handler: Handler) -> list[Type]:
    """Return the types of the parameters that take the instruction's own sources, in order."""
    return [kind for name, kind in handler.parameters.items() if name not in _RESERVED_NAMES]


def denormal_mode(mode: int, kind: Type) -> int:
    return mode >> (4 if kind is f32 else 6) & 3


def apply(
    out: Emitter,
    handler: Handler,
    results: Sequence[int],
    sources: Sequence[int],
    modifiers: Mapping[str, int],
    rounding: int | None = None,
) -> None:
    """Emit a vector handler. `rounding`, if it is given, stands in for MODE's."""
    kind, clamp = handler.results[0], modifiers.get("clamp", 0)
    if out.mode & EXCEPTION_TRAPS and any(k in FLOATS for k in (kind, *source_types(handler))):
        raise DeferredFault("MODE enables floating-point exception traps, which are not simulated")
    arguments = _arguments(out, handler, sources)
    if kind not in FLOATS:
        saturates = clamp and handler.may_saturate
        out.emit(handler.saturating() if saturates else handler, *results, *arguments)
        return

    if rounding is None:
        rounding = out.mode >> (0 if kind is f32 else 2) & 3
    directed = rounding != _NEAREST and not (handler.approximate or handler.always_nearest)
    if directed:
        out.emit("round_as", rounding)
    out.emit(_under_fp16_overflow(out, handler), *results, *arguments)
    if out.config.ulp and handler.approximate:
        out.emit(
            f"nudge_f{kind.bitwidth}", results[0], results[0], out.constant_row(out.config.ulp)
        )
    _modify_float(out, kind, results[0], modifiers.get("omod", 0), clamp)
    if directed:
        out.emit("round_as", _NEAREST)


def _under_fp16_overflow(out: Emitter, handler: Handler) -> Handler:
    stays_finite = handler.results[0] is f16 and out.mode & FP16_OVERFLOW
    return handler.saturating() if stays_finite else handler


def _arguments(out: Emitter, handler: Handler, sources: Sequence[int]) -> list[int]:
    remaining, words = iter(sources), []
    for name, kind in handler.parameters.items():
        if name == "vcc":
            word = out.scalar(VCC)
        elif name == "lane":
            word = out.table(range(LANES))
        elif name == "ieee":
            word = out.constant_row(out.mode & IEEE)
        else:
            word = next(remaining)
        flushes = kind in FLOATS and not denormal_mode(out.mode, kind) & KEEPS_INPUT_DENORMALS
        # The last two steps of a division take its intermediate values as they are.
        if flushes and name != "quotient" and not handler.keeps_denormals:
            word = out.compute(f"flush_f{kind.bitwidth}", word, rows=dwords_of(kind))
        words.append(word)
    return words


def _modify_float(out: Emitter, kind: Type, result: int, omod: int, clamp: int) -> None:
    suffix = f"f{kind.bitwidth}"
    if not denormal_mode(out.mode, kind) & KEEPS_OUTPUT_DENORMALS:
        out.emit(f"flush_{suffix}", result, result)
        if omod and not out.mode & IEEE:  # in any other mode hardware ignores omod
            factor = int.from_bytes(struct.pack(_STRUCT_CODES[kind], _OMOD_FACTORS[omod]), "little")
            scale = _under_fp16_overflow(out, HANDLERS[f"omod_{suffix}"])
            out.emit(scale, result, result, out.constant_row(factor, dwords_of(kind)))
            out.emit(f"flush_{suffix}", result, result)
    if clamp:
        out.emit(f"clamp_{suffix}", result, result, out.constant_row(out.mode & DX10_CLAMP))


def with_sign(out: Emitter, rows: int, size: int, negate: int, absolute: int) -> int:
    """Apply sign modifiers to floats of `size` bits, and return the rows of the result."""
    if not negate and not absolute:
        return rows
    sign = 1 << (size - 1) % 32
    operation = "v_xor_b32" if not absolute else "v_or_b32" if negate else "v_and_b32"
    mask = out.constant_row(sign if negate else ~sign)
    if size < 64:
        return out.compute(operation, rows, mask)
    result = out.compute("v_mov_b32", rows, rows=2)
    out.emit(operation, result + 4 * LANES, rows + 4 * LANES, mask)
    return result


def high_half(out: Emitter, row: int) -> int:
    return out.compute("v_lshrrev_b32", out.constant_row(16), row)


def insert(out: Emitter, destination: int, value: int, start: int, size: int, base: int) -> None:
    """Write `base` with `size` bits from bit `start` replaced by the low bits of `value`."""
    if start:
        value = out.compute("v_lshlrev_b32", out.constant_row(start), value)
    out.emit("v_bfi_b32", destination, out.constant_row((1 << size) - 1 << start), value, base)


def append_field(out: Emitter, rows: int, code: int, start: int, bits: int) -> None:
    """Pack a field into rows, above the earlier ones. The first in each row clears the rest."""
    row, shift = rows + start // 32 * ROW_BYTES, start % 32
    if shift:
        out.emit("v_lshl_or_b32", row, code, out.constant_row(shift), row)
    else:
        out.emit("v_mov_b32", row, code)
    if shift + bits > 32:
        out.emit("v_lshrrev_b32", row + ROW_BYTES, out.constant_row(32 - shift), code)
