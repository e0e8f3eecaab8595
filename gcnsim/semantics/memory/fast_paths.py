"""Fast paths that do a load's or store's first two micro-ops in one, if nothing observes the run.

Usually all lanes lie near each other in one piece of memory. That is checked in 32 bits, which are
half the work, and the wave jumps to the record `move`. Otherwise the two micro-ops follow.
"""

from gcnsim.semantics import rows
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.addressing import buffer_base, has_a_row_for_each_dword
from gcnsim.semantics.memory.bounds import is_private, region_for
from gcnsim.semantics.primitives import compiled, keep_branch, trailing_zeros
from gcnsim.semantics.state import (
    LANES,
    NEXT,
    ROW_BYTES,
    PointerLayout,
    Wave,
    context_at,
    offsets_of,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

_REACH = 1 << 30  # on either side of the first lane
_FAR = 0xFFFF_FFFF


@compiled
def _fit(wave: Wave, origin: int, last: int) -> bool:
    """If no lane's offset is past `last`, set the access up at `origin` and return True."""
    if last < 0 or rows.lanes_above(offsets_of(wave), u32(last)) & wave.exec:
        return False
    keep_branch()  # or all later records would wait for the comparison
    wave.lanes, wave.layout, wave.origin = wave.exec, PointerLayout.NEAR, origin
    return True


@helper
def fast_global(
    wave: Wave,
    low: Row,
    high: Row,
    base: i64,
    offset: Immediate,
    size: Immediate,
    access: Immediate,
    move: Immediate,
) -> Flow:
    first_lane, added = trailing_zeros(wave.exec) % u64(LANES), u64(base) + u64(offset)
    first = i64(added + u64(high[first_lane] << 32 | low[first_lane]))
    start, end, to_host = region_for(wave, first, access)
    start = max(start, first - _REACH) if end else 0
    lowest = u64(start) - added
    for lane in range(LANES):
        is_near = u32(high[lane] - (low[lane] < u32(lowest))) == u32(lowest >> u64(32))
        wave.offsets[lane] = u32(low[lane] - lowest) if is_near else u32(_FAR)
    return move if _fit(wave, start + to_host, min(end - start, 2 * _REACH) - size) else NEXT


@helper
def fast_lds(wave: Wave, address: Row, offset: Immediate, size: Immediate, move: Immediate) -> Flow:
    rows.add(offsets_of(wave), address, u32(offset))
    return move if _fit(wave, wave.lds, context_at(wave.context).lds_size - size) else NEXT


@helper
def fast_bounded_lds(
    wave: Wave, address: Row, offset: Immediate, limit: u32, size: Immediate, move: Immediate
) -> Flow:
    rows.add(offsets_of(wave), address, u32(offset))
    end = min(context_at(wave.context).lds_size, i64(limit))
    return move if _fit(wave, wave.lds, end - size) else NEXT


@helper
def fast_buffer(
    wave: Wave,
    descriptor: Row,
    offsets: Row,
    base_offset: u32,
    offset: Immediate,
    extra: Immediate,
    indexed: Immediate,
    size: u32,
    move: Immediate,
) -> Flow:
    """Take the fast path only for a descriptor that leads to scratch."""
    context, place = context_at(wave.context), buffer_base(descriptor) + base_offset
    start, stray = divmod(place - wave.frame_address, ROW_BYTES)
    if indexed or start < 0 or stray or not has_a_row_for_each_dword(descriptor):
        return NEXT
    rows.add(offsets_of(wave), offsets, u32(offset))
    skipped = 4 * start + extra
    fit = _fit(wave, wave.frame + skipped, context.frame_size - skipped - i64(size))
    pitch = context.frame_pitch
    for lane in range(LANES):
        wave.offsets[lane] += lane * pitch
    return move if fit and is_private(wave, descriptor) else NEXT
