"""MFMA: D = A * B + C on blocks of square matrices spread over the lanes. EXEC is ignored.

The values that one lane holds along k are multiplied and summed with the accumulator in f64, and
then rounded. That follows a published model of MI100, which hardware has not confirmed here.
"""

from collections.abc import Callable
from typing import Any

from gcnsim.isa import MatrixShape
from gcnsim.isa.tables.packed import matrix_forms
from gcnsim.semantics.floats import from_bfloat16, from_half
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, bits_of, compiled, fma, from_bits
from gcnsim.semantics.state import BOUNCE, LANES, ROW_BYTES, Wave, offset_of
from gcnsim.semantics.types import Immediate, Row, f32, f64, i8, i32, u32

_ROWS_TOGETHER = 4  # consecutive rows of D lie in consecutive registers
_UNPACKED = offset_of("unpacked")


def _half(registers: Row, lane: int, item: int) -> float:
    return from_half(registers[item // 2 * LANES + lane] >> item % 2 * 16 & 0xFFFF)


# How to read a factor of each type, given its registers, a lane, and which of the lane's values.
_READERS: dict[str, Callable[[Row, int, int], Any]] = {
    "f32": lambda registers, lane, _: from_bits(f32(0), registers[lane]),
    "f16": _half,
    "bf16": lambda registers, lane, n: from_bfloat16(registers[lane] >> 16 * n),
    "i8": lambda registers, lane, n: i8(registers[lane] >> 8 * n),
}


@compiled
def _lane_of_a(lane: int, side: int, cbsz: int, abid: int) -> int:
    """Each run of 2**cbsz neighbouring blocks shares the A of its block number `abid`."""
    return lane - lane % (side << cbsz) + side * abid + lane % side


@compiled
def _lane_of_b(lane: int, blgp: int) -> int:
    if blgp == 0 or blgp == 3:
        return (lane + (16 if blgp else 0)) % LANES
    return lane % 32 + 32 * (blgp - 1) if blgp < 3 else lane % 16 + 16 * (blgp - 4)


@compiled
def _rearranged(
    wave: Wave, a: Row, b: Row, dwords: int, side: int, cbsz: int, abid: int, blgp: int
) -> tuple[Row, Row]:
    left = at(u32, address_of(wave) + BOUNCE)
    right = at(u32, address_of(left) + dwords * ROW_BYTES)
    for row in range(0, dwords * LANES, LANES):
        for lane in range(LANES):
            left[row + lane] = a[row + _lane_of_a(lane, side, cbsz, abid)]
            right[row + lane] = b[row + _lane_of_b(lane, blgp)]
    return left, right


def _define(name: str, shape: MatrixShape, dwords: int) -> None:
    """Define an MFMA whose A and B have `dwords` registers each."""
    side, blocks, read = shape.side, shape.blocks, compiled(_READERS[shape.factor])
    steps = LANES // (side * blocks)  # groups of lanes along k
    items = shape.k // steps  # values that a lane holds
    registers = blocks * side * side // LANES
    blocks_across = -(-LANES * _ROWS_TOGETHER // (side * side))  # blocks in one register
    groups_across = LANES // blocks_across // side  # groups of rows in one register
    groups_down = side // (_ROWS_TOGETHER * groups_across)
    integer, fused = shape.accumulator == "i32", shape.factor == "f32"

    @helper(name, matrix=shape)
    def mfma(
        wave: Wave, d: Row, a: Row, b: Row, cbsz: Immediate, abid: Immediate, blgp: Immediate
    ) -> None:
        """`d` starts as C."""
        left = at(f64, address_of(wave) + _UNPACKED)
        right = at(f64, address_of(wave) + _UNPACKED + 8 * items * LANES)
        if cbsz or blgp:
            a, b = _rearranged(wave, a, b, dwords, side, cbsz, abid, blgp)
        for item in range(items):
            for lane in range(LANES):
                left[item * LANES + lane] = read(a, lane, item)
                right[item * LANES + lane] = read(b, lane, item)
        for register in range(registers):
            down = register // _ROWS_TOGETHER
            for across in range(LANES // side):
                block = down // groups_down * blocks_across + across // groups_across
                group = down % groups_down * groups_across + across % groups_across
                row = group * _ROWS_TOGETHER + register % _ROWS_TOGETHER
                for step in range(steps):
                    first = side * (block + blocks * step)
                    for column in range(side):
                        place = register * LANES + across * side + column
                        x, y, total = first + row, first + column, -0.0
                        for item in range(items):
                            total += left[item * LANES + x] * right[item * LANES + y]
                        old = from_bits(f32(0), d[place])
                        if integer:
                            d[place] += u32(i32(total))
                        elif fused:
                            d[place] = bits_of(fma(f32(left[x]), f32(right[y]), old))
                        else:
                            d[place] = bits_of(f32(total + old))


for _form in matrix_forms():
    assert _form.matrix
    _define(_form.semantic, _form.matrix, _form.slots[1].type.dwords)
