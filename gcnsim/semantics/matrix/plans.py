"""Works out where an MFMA's elements lie, as the tables that its handler follows.

A lane holds several *items* of a factor. Unpacked, item n of a lane is at `n * LANES + lane`.
"""

import struct
from enum import IntEnum
from functools import cache

import numba
import numpy as np

from gcnsim.isa import MatrixShape
from gcnsim.isa.traits import bits_in
from gcnsim.semantics.primitives import struct_at
from gcnsim.semantics.small_floats import FORMATS, values_of
from gcnsim.semantics.state import LANES

MOST_ITEMS, _MOST_K, _MOST_TILES = 32, 128, 128
SCALED_TOGETHER = 32  # products along k that share a scale


class Encoding(IntEnum):
    """The ways in which registers hold a factor."""

    F64 = 0
    F32 = 1
    F16 = 2
    BF16 = 3
    TABLE = 4  # of 8 bits or fewer


_FACTOR = np.dtype(
    [
        ("encoding", "i4"),
        ("bits", "i4"),  # of an item
        ("items", "i4"),
        ("kept", "u4"),  # the bits of an f32 that count
        ("sign", "f4"),  # -1 negates it
        ("smallest", "f4"),  # lower magnitudes are flushed to zero
        ("lowest_unit", "f4"),  # the power of two of the format's denormals' exponent
        ("scale_shift", "i4"),  # where its scale's byte begins, or -1
        ("places", "i4", _MOST_K),  # of each of its values along k, for the first row or column
        ("values", "f4", 256),  # of each code, for Encoding.TABLE
    ]
)
# Where a tile begins in D, and its first lanes of A and B at k = 0.
_PLACE = np.dtype([("d", "i4"), ("a", "i4"), ("b", "i4")])
PLAN = np.dtype(
    [
        ("a", _FACTOR),
        ("b", _FACTOR),
        ("side", "i4"),
        ("products", "i4"),  # for each element of D
        ("step", "i4"),  # how many are summed before the accumulator takes them
        ("steps", "i4"),
        ("index_shift", "i4"),  # where a sparse A's indices begin in their register, or -1
        ("negates_c", "i4"),
        ("tile_count", "i4"),
        ("tiles", _PLACE, _MOST_TILES),
    ]
)
plan_at = struct_at(numba.from_dtype(PLAN))


def items_of(shape: MatrixShape, is_a: bool) -> int:
    items = shape.side * shape.k * shape.blocks // LANES
    return items // 2 if is_a and shape.is_sparse else items


@cache
def packed_plan(
    shape: MatrixShape,
    tile: tuple[int, int],
    step: int,
    flushes: bool = False,
    negated: int = 0,
    index_set: int = 0,
    scale_bytes: tuple[int, int] | None = None,
) -> bytes:
    """Return a PLAN. `tile` is a height and a width. `negated` has a bit for each of A, B and C."""
    plan = np.zeros((), PLAN)
    for n, name in enumerate("ab"):
        _describe_factor(plan[name], shape, n == 0, flushes)
        plan[name]["sign"] = -1 if negated >> n & 1 else 1
        plan[name]["scale_shift"] = 8 * scale_bytes[n] if scale_bytes else -1
    products, tiles = shape.k // (1 + shape.is_sparse), _tiles(shape, *tile)
    plan["side"], plan["products"], plan["step"] = shape.side, products, min(step, products)
    plan["index_shift"] = 2 * items_of(shape, True) * index_set % 32 if shape.is_sparse else -1
    plan["negates_c"], plan["steps"] = negated >> 2, products // plan["step"]
    plan["tile_count"], plan["tiles"][: len(tiles)] = len(tiles), tiles
    return plan.tobytes()


def _describe_factor(factor: np.ndarray, shape: MatrixShape, is_a: bool, flushes: bool) -> None:
    name, items, span = shape.factors[not is_a], items_of(shape, is_a), shape.side * shape.blocks
    bits, lowest = bits_in(name), 1 - FORMATS[name].bias if name in FORMATS else -126
    factor["encoding"] = Encoding.__members__.get(name.lstrip("x").upper(), Encoding.TABLE)
    factor["bits"], factor["items"], factor["lowest_unit"] = bits, items, 2.0**lowest
    factor["kept"] = 0xFFFF_E000 if name == "xf32" else 0xFFFF_FFFF
    factor["smallest"] = 2.0**lowest if flushes else 0
    if bits <= 8:
        values = struct.unpack("256b", bytes(range(256))) if name == "i8" else values_of(name)
        factor["values"][: len(values)] = values
    # Eight registers are laid out as two operands of four, each with half of k.
    together = items // 2 if items * bits == 8 * 32 else items
    for k in range(items * LANES // span):
        part, group = divmod(k // together, LANES // span)
        factor["places"][k] = (part * together + k % together) * LANES + group * span


def _tiles(shape: MatrixShape, height: int, width: int) -> list[tuple[int, int, int]]:
    side = shape.side
    together = 1 if shape.accumulator == "f64" else 4  # rows that lie in consecutive registers
    blocks_across = -(-LANES * together // side**2)  # in one register
    groups_across = LANES // blocks_across // side  # of rows, in one register
    groups_down = side // (together * groups_across)
    tiles = []
    for item in range(0, shape.blocks * side**2 // LANES, height):
        for lane in range(0, LANES, width):
            (down, within), across = divmod(item, together), lane // side
            block = down // groups_down * blocks_across + across // groups_across
            group = down % groups_down * groups_across + across % groups_across
            if shape.accumulator == "f64" and shape.blocks > 1:
                group, block = divmod(across, shape.blocks)
            first, place = side * block, item * LANES * bits_in(shape.accumulator) // 32 + lane
            tiles.append((place, first + group * together + within, first + lane % side))
    return tiles
