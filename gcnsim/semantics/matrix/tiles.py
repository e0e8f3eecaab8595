"""A *tile* is the elements of an MFMA's result that are computed together, in one vector.

They are neighbouring columns of a few neighbouring rows. Each row of a tile lies in one register.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from gcnsim.isa import MatrixShape
from gcnsim.semantics.host_cpu import GROUP
from gcnsim.semantics.matrix.factors import sparse_place
from gcnsim.semantics.primitives import address_of, compiled, load, stack_array, store
from gcnsim.semantics.simd import Vector, shuffle, viewed
from gcnsim.semantics.state import ROW_BYTES
from gcnsim.semantics.types import Type, u32

_TALL = GROUP // 4  # rows, whose sums in f64 take eight of the host's registers


class Tile:
    """One shape of tile, with the compiled functions that move its elements."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        whole, row, new_buffer = self.of(u32), Vector(u32, width), stack_array(u32, height * width)

        @compiled
        def read(d: int) -> Any:
            buffer = address_of(new_buffer())  # which LLVM keeps in registers
            for n in range(height):
                store(row, buffer + 4 * width * n, load(row, d + n * ROW_BYTES))
            return load(whole, buffer)

        @compiled
        def write(d: int, elements: Any) -> None:
            buffer = address_of(new_buffer())
            store(whole, buffer, viewed(whole, elements))
            for n in range(height):
                store(row, d + n * ROW_BYTES, load(row, buffer + 4 * width * n))

        self.read, self.write = read, write

    def of(self, kind: Type) -> Vector:
        return Vector(kind, self.height * self.width)

    @cache  # noqa: B019, as there are only a few tiles
    def pairs(self, kind: Type) -> Callable[..., Any]:
        """Return a function that gives each element's two factors, for one of its products."""
        height, width, size = self.height, self.width, kind.bitwidth // 8
        column, row = Vector(kind, height), Vector(kind, width)
        by_row = shuffle(n // width for n in range(height * width))
        by_column = shuffle(n % width for n in range(height * width))

        @compiled
        def pair(plan: Any, place: Any, factors: Any, product: int) -> Any:
            left, right, indices = factors
            in_b = plan.b.places[product]
            if height == 1 and plan.index_shift >= 0:
                in_b = sparse_place(plan, indices, product, place.a)
            a = load(column, address_of(left) + size * (plan.a.places[product] + place.a))
            b = load(row, address_of(right) + size * (in_b + place.b))
            return by_row(a, a), by_column(b, b)

        return pair


TILES = [Tile(height, width) for height in (1, _TALL) for width in (4, 16)]


def tile_for(shape: MatrixShape) -> Tile:
    """Rows of f64 are not in neighbouring registers, and those of a sparse A share no B."""
    height = 1 if shape.is_sparse or shape.accumulator == "f64" else _TALL
    return next(t for t in TILES if (t.height, t.width) == (height, min(shape.side, 16)))
