"""Fast paths that do an access's first two micro-ops in one.

Usually all lanes lie near each other in one piece of memory. That is checked in 32 bits, which are
half the work, and the wave skips to the record `onward`. Otherwise the two micro-ops follow. A move
needs only the offsets, so addresses and pointers are filled in only if the record `lists` them.
"""

from typing import Any

from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.addressing import (
    ADD_THREAD_ID,
    SWIZZLE,
    buffer_base,
    has_a_row_for_each_dword,
)
from gcnsim.semantics.memory.bounds import region_for
from gcnsim.semantics.primitives import address_of, compiled, keep_branch, store, trailing_zeros
from gcnsim.semantics.simd import (
    Addresses,
    Dwords,
    converted,
    dwords_of_row,
    flags_of,
    greatest,
    lane_numbers,
    lanes_where,
    least,
    where,
)
from gcnsim.semantics.state import (
    ADDRESSES,
    ALL_LANES,
    LANES,
    NEXT,
    OFFSETS,
    POINTERS,
    ROW_BYTES,
    Access,
    PointerLayout,
    Wave,
    context_at,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

_REACH = 1 << 30  # on either side of the first lane
_FAR = 0xFFFF_FFFF
_Region = tuple[int, int, int]  # as `region_for` gives it
_fast_path = helper(skips_ahead=True)


@compiled
def _fits(wave: Wave, offsets: Any, last: int, start: int, size: int, access: int) -> bool:
    """Say whether no lane's offset from the address `start` is past `last`, or misaligned."""
    if access == Access.ATOMIC and lanes_where(offsets + start & size - 1 != 0) & wave.exec:
        return False
    return last >= 0 and not lanes_where(offsets > last) & wave.exec


@compiled
def _is_dense(wave: Wave, row: Row, size: int) -> bool:
    """Say whether each lane's dword is `size` above the last. Two lanes rule most rows out."""
    if wave.exec != ALL_LANES or row[LANES - 1] != row[0] + (LANES - 1) * size:
        return False
    return not lanes_where(dwords_of_row(row) != lane_numbers() * size + row[0])


@compiled
def _list(wave: Wave, field: int, first: int, offsets: Any) -> None:
    store(Addresses, address_of(wave) + field, converted(Addresses, offsets) + first)


@compiled
def _dense_in(wave: Wave, region: _Region, first: int, size: int, access: int, lists: int) -> bool:
    """Set up a dense access from the address `first`, if it fits."""
    start, end, to_host = region
    if not start <= first <= end - LANES * size or (access == Access.ATOMIC and first & size - 1):
        return False
    wave.lanes, wave.dropped = ALL_LANES, 0
    wave.layout, wave.origin = PointerLayout.DENSE, first + to_host
    if lists:
        _list(wave, ADDRESSES, first, lane_numbers() * size)
        _list(wave, POINTERS, first + to_host, lane_numbers() * size)
    return True


@compiled
def _set_up(wave: Wave, origin: int, offsets: Any, lists: int) -> None:
    """Put each lane's access at its offset from the host address `origin`."""
    keep_branch()  # or all later records would wait for the comparison
    store(Dwords, address_of(wave) + OFFSETS, offsets)
    wave.lanes, wave.dropped, wave.layout, wave.origin = wave.exec, 0, PointerLayout.NEAR, origin
    if lists:
        _list(wave, POINTERS, origin, offsets)


@compiled
def _near_in(wave: Wave, region: _Region, offsets: Any, size: int, access: int, lists: int) -> bool:
    """Set up an access at offsets from the region's start, if it fits."""
    start, end, to_host = region
    if not _fits(wave, offsets, min(end - start, 2 * _REACH - 1) - size, start, size, access):
        return False
    _set_up(wave, start + to_host, offsets, lists)
    if lists:
        _list(wave, ADDRESSES, start, offsets)
    return True


@compiled
def _row_in(
    wave: Wave, region: _Region, row: Row, offset: int, size: int, access: int, lists: int
) -> bool:
    """Set up an access whose offsets from the region's start are a row plus an immediate."""
    if _is_dense(wave, row, size) and row[0] < _REACH:
        return _dense_in(wave, region, region[0] + row[0] + offset, size, access, lists)
    return _near_in(wave, region, dwords_of_row(row) + offset, size, access, lists)


@_fast_path
def fast_global(
    wave: Wave,
    low: Row,
    high: Row,
    base: i64,
    offset: Immediate,
    size: Immediate,
    access: Immediate,
    lists: Immediate,
    onward: Immediate,
) -> Flow:
    first_lane, added = trailing_zeros(wave.exec) % u64(LANES), u64(base) + u64(offset)
    first = i64(added + u64(high[first_lane] << 32 | low[first_lane]))
    start, end, to_host = region = region_for(wave, first, access)
    if _is_dense(wave, low, size) and not lanes_where(dwords_of_row(high) != high[0]):
        return onward if _dense_in(wave, region, first, size, access, lists) else NEXT
    start = max(start, first - _REACH) if end else 0
    lowest, lows, highs = u64(start) - added, dwords_of_row(low), dwords_of_row(high)
    is_near = where(lows < lowest, highs - 1, highs) == lowest >> u64(32)
    offsets = where(is_near, lows - lowest, _FAR)
    return onward if _near_in(wave, (start, end, to_host), offsets, size, access, lists) else NEXT


@compiled
def _in_lds(
    wave: Wave, row: Row, offset: int, end: int, size: int, access: int, lists: int
) -> bool:
    if not _row_in(wave, (0, end, wave.lds), row, offset, size, access, lists):
        return False
    if lists:
        active, offsets = flags_of(wave.exec), dwords_of_row(row) + offset
        wave.lowest = least(where(active, offsets, _FAR))
        wave.highest = greatest(where(active, offsets, 0))
    return True


@_fast_path
def fast_lds(
    wave: Wave,
    address: Row,
    offset: Immediate,
    size: Immediate,
    access: Immediate,
    lists: Immediate,
    onward: Immediate,
) -> Flow:
    end = context_at(wave.context).lds_size
    return onward if _in_lds(wave, address, offset, end, size, access, lists) else NEXT


@_fast_path
def fast_bounded_lds(
    wave: Wave,
    address: Row,
    offset: Immediate,
    limit: u32,
    size: Immediate,
    access: Immediate,
    lists: Immediate,
    onward: Immediate,
) -> Flow:
    end = min(context_at(wave.context).lds_size, i64(limit))
    return onward if _in_lds(wave, address, offset, end, size, access, lists) else NEXT


@compiled
def _in_frame(wave: Wave, base: int, within: Any, extra: int, size: int, lists: int) -> bool:
    """Set up an access to each lane's own scratch, `within` and `extra` bytes past `base`."""
    context = context_at(wave.context)
    rows, stray = base - wave.frame_address >> 8, base - wave.frame_address & ROW_BYTES - 1
    skipped = 4 * rows + extra
    last = context.frame_size - skipped - size
    if rows < 0 or stray or not _fits(wave, within, last, 0, size, Access.READ):
        return False
    _set_up(wave, wave.frame + skipped, within + lane_numbers() * context.frame_pitch, lists)
    if lists:
        places = within + extra
        _list(wave, ADDRESSES, base, (places >> 2) * ROW_BYTES + lane_numbers() * 4 + (places & 3))
    return True


@_fast_path
def fast_scratch(
    wave: Wave,
    address: Row,
    base: u32,
    offset: Immediate,
    flat_scratch: i64,
    size: Immediate,
    access: Immediate,
    lists: Immediate,
    onward: Immediate,
) -> Flow:
    private = dwords_of_row(address) + base
    if access == Access.ATOMIC or lanes_where(private > _REACH) & wave.exec:
        return NEXT
    return onward if _in_frame(wave, flat_scratch, private + offset, 0, size, lists) else NEXT


@_fast_path
def fast_buffer(
    wave: Wave,
    descriptor: Row,
    offsets: Row,
    base_offset: u32,
    offset: Immediate,
    extra: Immediate,
    indexed: Immediate,
    format_word: u32,
    size: u32,
    access: Immediate,
    lists: Immediate,
    onward: Immediate,
) -> Flow:
    """Take the fast path for a descriptor that leads to scratch, or to a raw buffer."""
    base, within = buffer_base(descriptor) + base_offset, dwords_of_row(offsets) + offset
    if indexed:
        return NEXT
    if has_a_row_for_each_dword(descriptor):
        is_plain = access != Access.ATOMIC
        return onward if is_plain and _in_frame(wave, base, within, extra, size, lists) else NEXT
    if descriptor[1] & SWIZZLE or descriptor[3] & ADD_THREAD_ID or not format_word >> 15 & 15:
        return NEXT
    _, end, to_host = region_for(wave, base + extra, access)
    region = base + extra, min(end, buffer_base(descriptor) + descriptor[2]), to_host
    return onward if _row_in(wave, region, offsets, offset, i64(size), access, lists) else NEXT
