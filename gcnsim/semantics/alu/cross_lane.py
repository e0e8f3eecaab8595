"""Moves between the lanes of a wave. The engine never lets `result` alias a source of a permute."""

from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import Move, helper
from gcnsim.semantics.primitives import trailing_zeros
from gcnsim.semantics.state import LANES, Wave
from gcnsim.semantics.types import Immediate, Row, u32, u64

NO_SOURCE = LANES


@helper(moves=Move(("source",), ("result",)))
def v_readlane_b32(result: Row, source: Row, index: u32) -> None:
    result[0] = source[index % LANES]


@helper(moves=Move(("source",), ("result",)))
def v_readfirstlane_b32(result: Row, source: Row, exec_mask: u64) -> None:
    result[0] = source[trailing_zeros(exec_mask) % u64(LANES)]


@helper(moves=Move(("result",), ("value",)))
def v_writelane_b32(result: Row, value: u32, index: u32) -> None:
    result[index % LANES] = value


@helper(moves=Move(("result", "data")))
def ds_bpermute_b32(
    result: Row, address: Row, data: Row, offset: Immediate, exec_mask: u64
) -> None:
    for lane in range(LANES):
        source = (address[lane] + offset >> 2) % LANES
        result[lane] = data[source] if has_lane(exec_mask, source) else 0


@helper(moves=Move(("result", "data")))
def ds_permute_b32(result: Row, address: Row, data: Row, offset: Immediate, exec_mask: u64) -> None:
    for lane in range(LANES):
        result[lane] = 0
    for lane in range(LANES):
        if has_lane(exec_mask, lane):
            result[(address[lane] + offset >> 2) % LANES] = data[lane]


@helper(moves=Move(("result", "data")))
def gather(result: Row, data: Row, sources: Row, count: Immediate) -> None:
    """Fill `count` rows with the dwords of `data` that `sources` numbers, whatever EXEC is."""
    for n in range(count * LANES):
        result[n] = data[sources[n]]


@helper(moves=Move(("result", "data")))
def dpp_fetch(
    wave: Wave, result: Row, data: Row, sources: Row, enabled: u64, bound_ctrl: Immediate
) -> None:
    """Fetch each lane's operand, and narrow EXEC to the lanes that will write a result."""
    fed = u64(0)
    for lane in range(LANES):
        source = sources[lane]
        present = source != NO_SOURCE and has_lane(wave.exec, source)
        result[lane] = data[source] if present else 0
        fed |= lane_bit(lane) if present or bound_ctrl else u64(0)
    wave.exec &= enabled & fed


def dpp_sources(control: int) -> list[int] | None:
    """Return the lane that each lane reads under a DPP control, or None if that is reserved."""
    group, amount = divmod(control, 16)

    def within(size: int, lane: int, source: int) -> int:
        return source if source // size == lane // size else NO_SOURCE

    def source(lane: int) -> int | None:
        row = lane & ~15
        if control < 0x100:
            return lane & ~3 | control >> 2 * (lane & 3) & 3
        if group in (0x10, 0x11, 0x12) and amount:
            rotated = row | lane - amount & 15
            shifted = within(16, lane, lane + amount), within(16, lane, lane - amount), rotated
            return shifted[group - 0x10]
        if group == 0x15:
            return row | amount
        return {
            0x130: within(LANES, lane, lane + 1),
            0x134: (lane + 1) % LANES,
            0x138: within(LANES, lane, lane - 1),
            0x13C: (lane - 1) % LANES,
            0x140: lane ^ 15,
            0x141: lane ^ 7,
            0x142: row - 1 if row else lane,
            0x143: min(lane, 31),
        }.get(control)

    sources = [found for lane in range(LANES) if (found := source(lane)) is not None]
    return sources or None


def dpp_enabled(row_mask: int, bank_mask: int) -> int:
    return sum(
        (row_mask >> lane // 16 & bank_mask >> lane // 4 % 4 & 1) << lane for lane in range(LANES)
    )


def swizzle_sources(pattern: int) -> list[int]:
    """Return the lane that each lane reads in ds_swizzle_b32."""
    mask, middle = pattern & 31, pattern >> 5 & 31

    def source(lane: int) -> int:
        if pattern >= 0xE000:  # an FFT stage
            return int(f"{lane:05b}"[::-1], 2) >> mask.bit_count() | lane & mask
        if pattern >= 0xC000:
            return lane & mask | lane + (-middle if pattern & 0x400 else middle) & ~mask & 31
        if pattern >= 0x8000:
            return lane & ~3 | pattern >> 2 * (lane & 3) & 3
        return (lane & mask | middle) ^ pattern >> 10 & 31

    return [half | source(lane) for half in (0, 32) for lane in range(32)]
