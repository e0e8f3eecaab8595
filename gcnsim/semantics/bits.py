"""Integer building blocks that several opcode families share."""

from gcnsim.semantics.primitives import compiled, leading_zeros, like, trailing_zeros, width
from gcnsim.semantics.types import i64, u64


@compiled
def low_mask(size: int) -> int:
    """Return a mask of `size` ones, for sizes below 64."""
    return (1 << i64(size)) - 1


@compiled
def field(value: int, start: int, size: int) -> int:
    """Extract `size` bits from bit `start`, sign-extended if the value's type is signed."""
    shifted = like(value, value >> start)
    if size == 0:
        return like(value, 0)
    spare = max(width(value) - i64(size), 0)
    return like(value, like(value, shifted << spare) >> spare)


@compiled
def clamped(value: int, lowest: int, highest: int) -> int:
    return min(max(i64(value), lowest), highest)


@compiled
def first_one(value: int) -> int:
    return i64(trailing_zeros(value)) if value else -1


@compiled
def first_one_from_top(value: int) -> int:
    return i64(leading_zeros(value)) if value else -1


@compiled
def sign_run(value: int) -> int:
    """Count the bits from the top that equal the sign. Return -1 if all do."""
    return first_one_from_top(like(value, ~value) if value < 0 else value)


@compiled
def has_lane(mask: int, lane: int) -> bool:
    return u64(mask) >> u64(lane) & u64(1) != u64(0)


@compiled
def lane_bit(lane: int) -> int:
    return u64(1) << u64(lane)
