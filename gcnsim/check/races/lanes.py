"""Looks at the bytes that the lanes of one store or atomic write."""

from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.primitives import address_of, at, compiled, load, trailing_zeros
from gcnsim.semantics.state import LANES, ROW_BYTES, Wave
from gcnsim.semantics.types import i64, u8, u32, u64

# Some of an access: the lanes that may be there, and the host's address and length of its bytes.
Part = tuple[int, int, int]


@compiled
def _rows(wave: Wave, word: int) -> int:
    return word + address_of(wave) if word < WAVE_LIMIT else word


@compiled
def _stored_byte(wave: Wave, data: int, lane: int, pointer: int) -> int:
    offset = pointer - wave.pointers[lane]
    return load(u8, _rows(wave, data) + (offset >> 2) * ROW_BYTES + 4 * lane + (offset & 3))


@compiled
def lanes_at(wave: Wave, size: int, part: Part) -> int:
    """Return those of a part's lanes that do reach its bytes."""
    lanes, start, length = part
    found = u64(0)
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        found |= lane_bit(lane) if start - size < wave.pointers[lane] < start + length else u64(0)
    return found


@compiled
def is_unchanged(wave: Wave, data: int, size: int, part: Part) -> bool:
    """Say whether a store would leave the bytes of a part as they are."""
    lanes, start, length = part
    while lanes and data:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        own = wave.pointers[lane]
        for pointer in range(max(start, own), min(start + length, own + size)):
            if _stored_byte(wave, data, lane, pointer) != load(u8, pointer):
                return False
    return data != 0


@compiled
def lost_lanes(wave: Wave, data: int, size: int, suspects: int, were_loaded: bool) -> int:
    """Return the lanes of which one's store undoes another's.

    Equal values do no harm, unless each lane made its own by changing what it had loaded there.
    """
    lost, active = u64(0), wave.lanes & ~wave.dropped
    while suspects and data:
        lane, suspects = i64(trailing_zeros(suspects)), suspects & suspects - u64(1)
        own = wave.pointers[lane]
        for other in range(lane - 1, -1, -1):
            theirs = wave.pointers[other]
            if abs(own - theirs) < size and has_lane(active, other):
                for pointer in range(max(own, theirs), min(own, theirs) + size):
                    byte = _stored_byte(wave, data, lane, pointer)
                    differs = byte != _stored_byte(wave, data, other, pointer)
                    if differs or (were_loaded and byte != load(u8, pointer)):
                        lost |= lane_bit(lane) | lane_bit(other)
                break
    return lost


@compiled
def changed_lanes(wave: Wave, old: int, size: int, lanes: int) -> int:
    """Return the lanes whose place an atomic has changed. For the others it was only a look."""
    changed, rows = u64(0), at(u32, _rows(wave, old))
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        differs = rows[lane] != load(u32, wave.pointers[lane])
        differs |= size > 4 and rows[LANES + lane] != load(u32, wave.pointers[lane] + 4)
        changed |= u64(differs) << u64(lane)
    return changed


@compiled
def has_one_address(wave: Wave, lanes: int) -> bool:
    first = wave.pointers[trailing_zeros(lanes) & u64(LANES - 1)]
    while lanes and wave.pointers[trailing_zeros(lanes)] == first:
        lanes &= lanes - u64(1)
    return not lanes
