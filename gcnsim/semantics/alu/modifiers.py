"""Micro-ops that apply operand and result modifiers, where no real opcode already does the job."""

from gcnsim.isa.registers import RELATIVE
from gcnsim.semantics.bits import field
from gcnsim.semantics.floats import flushed, is_nan
from gcnsim.semantics.halves import flushed_f16
from gcnsim.semantics.handlers import Move, helper, vector
from gcnsim.semantics.primitives import address_of, compiled, copy_bytes, like, load, set_rounding
from gcnsim.semantics.state import LANES, ROW_BYTES, VGPRS, Wave, context_at
from gcnsim.semantics.types import Float, Immediate, Row, f16, i64, u8, u32


@helper(moves=Move(("row",), ("value",)))
def broadcast(row: Row, value: u32) -> None:
    for lane in range(LANES):
        row[lane] = value


@helper(moves=Move(("destination", "source")))
def copy(destination: Row, source: Row, size: Immediate) -> None:
    copy_bytes(address_of(destination), address_of(source), size)


@vector("flush_f32", "flush_f64")
def flush(a: Float) -> Float:
    return flushed(a)


@vector
def flush_f16(a: f16) -> f16:
    return flushed_f16(a)


@vector
def move_f16(a: f16) -> f16:
    """Copy a half, so that the engine has an operation to flush and clamp around."""
    return a


@vector("omod_f16", "omod_f32", "omod_f64")
def omod(a: Float, factor: Float) -> Float:
    return like(a, 0) if a == 0 else a * factor


@vector("clamp_f16", "clamp_f32", "clamp_f64")
def clamp(a: Float, nan_to_zero: u32) -> Float:
    if is_nan(a):
        return like(a, 0) if nan_to_zero else a
    return like(a, 0) if a <= 0 else min(a, like(a, 1))


@helper
def round_as(mode: Immediate) -> None:
    """MODE counts nearest, up, down, toward zero; C puts toward zero first."""
    set_rounding(mode + 1 & 3)


@helper(defines=1)
def read_lds_direct(wave: Wave, value: Row) -> None:
    """M0 holds the address, and from bit 16 the size and whether to extend the sign."""
    address, size, signed = wave.m0 & 0xFFFF, 1 << min(wave.m0 >> 16 & 3, 2), wave.m0 >> 18 & 1
    bits = 0
    for byte in range(min(size, context_at(wave.context).lds_size - address)):
        bits |= load(u8, wave.lds + address + byte) << 8 * byte
    value[0] = field(bits, 0, 8 * size) if signed else bits


# GPR indexing. M0 holds the index, and from bit 12 which operands it applies to.


@compiled
def displacement_by(m0: int, position: int) -> int:
    if position == RELATIVE:
        return i64(m0)
    return i64(m0 & 0xFF) if m0 >> 12 + position & 1 else 0


@compiled
def _indexed(wave: Wave, register: int, operand: int) -> int:
    return register + displacement_by(wave.m0, operand)


@helper(moves=Move(("copy",), indexed=True))
def read_indexed(
    wave: Wave, copy: Row, register: Immediate, count: Immediate, operand: Immediate
) -> None:
    first = _indexed(wave, register, operand)
    for n in range(count):
        source = first + n if first + n < context_at(wave.context).vgpr_count else 0
        row = address_of(wave) + VGPRS + source * ROW_BYTES
        copy_bytes(address_of(copy) + n * ROW_BYTES, row, ROW_BYTES)


@helper(moves=Move(("copy",), indexed=True))
def write_indexed(
    wave: Wave, copy: Row, register: Immediate, count: Immediate, operand: Immediate
) -> None:
    first = _indexed(wave, register, operand)
    if first + count <= context_at(wave.context).vgpr_count:
        rows = address_of(wave) + VGPRS + first * ROW_BYTES
        copy_bytes(rows, address_of(copy), count * ROW_BYTES)
