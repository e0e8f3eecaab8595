"""Unpacks the factors of an MFMA from their registers."""

from typing import Any

from gcnsim.semantics.floats import from_bfloat16
from gcnsim.semantics.halves import from_half
from gcnsim.semantics.matrix.plans import SCALED_TOGETHER, Encoding
from gcnsim.semantics.primitives import compiled, from_bits, like
from gcnsim.semantics.small_floats import scale_of
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import Row, f32, i64, u32, u64


@compiled
def _double_at(registers: Row, place: int) -> float:
    return from_bits(0.0, u64(registers[LANES + place]) << u64(32) | u64(registers[place]))


@compiled
def unpack(values: Any, registers: Row, factor: Any) -> None:
    """Fill `values` with each item of each lane."""
    bits = i64(factor.bits)
    for item in range(factor.items):
        dword, shift = divmod(item * bits, 32)
        first, row, shift = item * LANES, dword * LANES, u32(shift)
        if factor.encoding == Encoding.F16:
            for lane in range(LANES):
                values[first + lane] = from_half(u32(registers[row + lane] >> shift))
        elif factor.encoding == Encoding.BF16:
            for lane in range(LANES):
                values[first + lane] = from_bfloat16(u32(registers[row + lane] >> shift))
        elif factor.encoding == Encoding.F32:
            for lane in range(LANES):
                values[first + lane] = from_bits(f32(0), registers[row + lane] & factor.kept)
        elif factor.encoding == Encoding.F64:
            for lane in range(LANES):
                values[first + lane] = _double_at(registers, row + lane) * factor.sign
        else:
            following = row + LANES if shift + bits > 32 else row  # six bits may span two dwords
            for lane in range(LANES):
                code = (registers[following + lane] << 32 | registers[row + lane]) >> shift
                values[first + lane] = factor.values[code & u64((1 << bits) - 1)]
    smallest = factor.smallest
    for place in range(factor.items * LANES if smallest else 0):
        values[place] = like(values[0], 0) if abs(values[place]) < smallest else values[place]


@compiled
def apply_scales(values: Any, scales: Row, factor: Any, side: int) -> None:
    """Scale each row of A or column of B. Each group of lanes has the scales of one part of k."""
    for k in range(factor.items * LANES // side if factor.scale_shift >= 0 else 0):
        for n in range(side):
            exponent = scales[k // SCALED_TOGETHER * side + n] >> u32(factor.scale_shift) & 0xFF
            values[factor.places[k] + n] *= scale_of(exponent)


@compiled
def sparse_place(plan: Any, indices: Row, product: int, lane: int) -> int:
    """Return where the value of B lies by which a sparse A's is multiplied, in the first column."""
    item, holder = divmod(plan.a.places[product] + lane, LANES)
    index = i64(indices[holder]) >> plan.index_shift + 2 * item & 3
    return i64(plan.b.places[product // 2 * 4 + index])
