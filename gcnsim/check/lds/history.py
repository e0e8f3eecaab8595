"""Remembers the last accesses to each dword of LDS, and finds whether a new one races with them."""

from typing import Any

from gcnsim.check.lds.order import (
    GROUP_BYTES,
    LAST_READS,
    LAST_WRITES,
    LGKM,
    STREAMS,
    VM,
    WAVES,
    ahead,
    clock_of,
    group_clock,
    order_at,
    release,
    stream_of,
)
from gcnsim.check.log import SITE_BITS, report
from gcnsim.semantics.bits import has_lane, lane_bit, low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, compiled, load, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u8, u64

# An access is packed in one number. From the lowest bit, that holds its stream, the bytes of the
# dword that it touches, the flags below, its site, and its number within its stream.
WAVE_MASK, _STREAM_MASK, _BYTES_SHIFT = WAVES - 1, STREAMS - 1, 5
TRANSFER = WAVES  # the bit of the stream that tells its counter
_ALL_BYTES = 15 << _BYTES_SHIFT
ATOMIC, LOCK, WRITES = 1 << 9, 1 << 10, 1 << 11  # LOCK is a swap or compare-and-swap that returns
SITE_SHIFT = 12
_COUNT_SHIFT = SITE_SHIFT + SITE_BITS
_COUNT_MASK = (1 << 63 - _COUNT_SHIFT) - 1  # past this, races are missed and none is invented

# After a workgroup's clocks come tables with a number for each dword of LDS: its last write, a mask
# of waves that stored the same bytes again, and then for each wave its last read.
_WRITES, _AGREEING, _READS = 0, 1, 2


def history_bytes(lds_size: int, waves: int) -> int:
    return GROUP_BYTES + 2 * lds_size * (_READS + waves)


@compiled
def _table(wave: Wave, order: Any, which: int) -> Row:
    return at(i64, order.group + GROUP_BYTES + 2 * context_at(wave.context).lds_size * which)


@compiled
def _races(earlier: int, access: int, clock: Row) -> bool:
    unordered = earlier >> _COUNT_SHIFT > clock[earlier & _STREAM_MASK]
    return unordered and earlier & access & _ALL_BYTES != 0 and not earlier & access & ATOMIC


@compiled
def _stamp(wave: Wave, order: Any, flags: int, which: int) -> int:
    """Note an access as its stream's last read or write, and return it without its bytes."""
    counter = VM if flags & TRANSFER else LGKM
    stream, count = stream_of(wave, counter), order.issued[counter]
    group_clock(order, which)[stream] = count
    return (count & _COUNT_MASK) << _COUNT_SHIFT | flags | stream


@compiled
def _reached(pointers: Row, lane: int, lds: int, limit: int, size: int) -> tuple[int, int]:
    """Return a lane's first dword, and a mask of its bytes from there, shifted as in an access."""
    start = pointers[lane] - lds
    covered = low_mask(size) << _BYTES_SHIFT + (start & 3)
    return start >> 2, covered if u64(start) <= u64(limit) else 0


@compiled
def _report_race(wave: Wave, reporter: int, lanes: int, other: int) -> None:
    if lanes:
        offset = wave.pointers[trailing_zeros(lanes)] - wave.lds
        site = other >> SITE_SHIFT & low_mask(SITE_BITS)
        report(wave, reporter, site, lanes, offset << SITE_SHIFT | other & low_mask(SITE_SHIFT))


@compiled
def _joined(earlier: int, access: int) -> int:
    """Merge the bytes of two lanes of one instruction that share a dword; else return `access`."""
    return access | earlier if (earlier ^ access) & ~_ALL_BYTES == 0 else access


@helper
def note_lds_read(
    wave: Wave, state: Row, size: Immediate, flags: Immediate, reporter: Immediate
) -> None:
    """Record a read, and report it if it races with the last write."""
    order = order_at(address_of(state))
    stamp, reads = _stamp(wave, order, flags, LAST_READS), _table(wave, order, _READS + wave.index)
    lds, limit, lanes = wave.lds, context_at(wave.context).lds_size - size, wave.lanes
    may_race = ahead(order, LAST_WRITES)
    irregular = size & 3 | may_race | i64(lanes != ALL_LANES)
    for lane in range(LANES):
        start = wave.pointers[lane] - lds
        irregular |= start & 3 | (start | limit - start) >> 63
    if not irregular:  # whole dwords, and no write to race with
        for extra in range(size >> 2):
            for lane in range(LANES):
                reads[(wave.pointers[lane] - lds >> 2) + extra] = stamp | _ALL_BYTES
        return
    writes, agreeing = _table(wave, order, _WRITES), _table(wave, order, _AGREEING)
    racing, other, own = u64(0), 0, 1 << wave.index
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave.pointers, lane, lds, limit, size)
        while covered >> _BYTES_SHIFT:
            access = stamp | covered & _ALL_BYTES
            reads[dword] = _joined(reads[dword], access)
            races = may_race != 0 and _races(writes[dword], access, clock_of(order))
            if races and not agreeing[dword] & own:
                racing, other = racing | lane_bit(lane), other or writes[dword]
            dword, covered = dword + 1, covered >> 4
    _report_race(wave, reporter, racing, other)


@helper
def note_lds_poll(wave: Wave, state: Row) -> None:
    """Order a loop that waits for a flag after all that the flag's writer did before."""
    order = order_at(address_of(state))
    for lane in range(LANES):
        start = wave.pointers[lane] - wave.lds
        if has_lane(wave.lanes, lane) and 0 <= start < context_at(wave.context).lds_size:
            write = _table(wave, order, _WRITES)[start >> 2]
            known = clock_of(order)[write & _STREAM_MASK]
            clock_of(order)[write & _STREAM_MASK] = max(known, write >> _COUNT_SHIFT)


@compiled
def _racing_read(reads: Row, pitch: int, readers: int, dword: int, access: int, clock: Row) -> int:
    """Return a read that races with `access`, or 0. Waves' tables lie `pitch` numbers apart."""
    while readers:
        read = reads[i64(trailing_zeros(readers)) * pitch + dword]
        if _races(read, access, clock):
            return read
        readers &= readers - 1
    return 0


@compiled
def _stores_the_same(wave: Wave, data: Row, lane: int, size: int) -> bool:
    for byte in range(size):
        new = data[byte // 4 * LANES + lane] >> 8 * (byte % 4) & 0xFF
        if load(u8, wave.pointers[lane] + byte) != new:
            return False
    return True


@helper
def note_lds_write(
    wave: Wave, state: Row, data: Row, size: Immediate, flags: Immediate, reporter: Immediate
) -> None:
    """Record a store or an atomic, and report it if it races with the last write or a read."""
    order = order_at(address_of(state))
    stamp, readers = _stamp(wave, order, flags, LAST_WRITES), ahead(order, LAST_READS)
    writes, agreeing = _table(wave, order, _WRITES), _table(wave, order, _AGREEING)
    reads, clock = _table(wave, order, _READS), clock_of(order)
    lds, lds_size, lanes = wave.lds, context_at(wave.context).lds_size, wave.lanes
    racing, other, unlocks = u64(0), 0, False
    may_unlock = order.took_lock != 0 and not flags & ATOMIC
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave.pointers, lane, lds, lds_size - size, size)
        while covered >> _BYTES_SHIFT:
            last, access = writes[dword], stamp | covered & _ALL_BYTES
            if may_unlock and last & LOCK:
                access, unlocks = access | ATOMIC, True  # an atomic store compiles to a plain one
            races = _races(last, access, clock)
            if races and not (last | access) & ATOMIC and _stores_the_same(wave, data, lane, size):
                agreeing[dword] |= 1 << wave.index
            else:
                read = _racing_read(reads, lds_size >> 2, readers, dword, access, clock)
                if races or read:
                    racing, other = racing | lane_bit(lane), other or (last if races else read)
                writes[dword], agreeing[dword] = _joined(last, access), 0
            dword, covered = dword + 1, covered >> 4
    order.took_lock |= flags & LOCK != 0
    if unlocks:
        release(wave, order, True)
    _report_race(wave, reporter, racing, other)
