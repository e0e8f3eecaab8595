"""A compute unit's addresser, which coalesces the lanes of an access into requests for lines."""

from typing import Any

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.primitives import compiled, popcount, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, Access, Wave, context_at
from gcnsim.semantics.types import i64, u64
from gcnsim.timing.model.state import NEVER, nth_request
from gcnsim.timing.waivers import Waiver

# The addresser takes a quad of lanes a cycle, or four quads if each keeps to 16 bytes of dwords.
_QUAD, _QUADS, _NARROW = 4, 16, 16
_BANKS = 4  # of tags, and of data


@compiled
def whole_line(chip: Any) -> int:
    """Return a mask of all the dwords of a line."""
    return (1 << (chip.spec.l1_line >> 2)) - 1


@compiled
def _add(chip: Any, count: int, start: int, end: int) -> int:
    """Merge bytes of one line into a recent request, or else add one. Return the new count."""
    line, within = start >> chip.line_bits, chip.spec.l1_line - 1
    dwords = (2 << ((end - 1 & within) >> 2)) - (1 << ((start & within) >> 2))
    for n in range(count - 1, max(count - _QUAD, 0) - 1, -1):
        request = nth_request(chip.requests, n)
        if request.line == line:
            if request.dwords & dwords:
                request.rounds, request.dwords = request.rounds + 1, 0
            request.dwords |= dwords
            return count
    request = nth_request(chip.requests, count)
    request.line, request.dwords, request.rounds = line, dwords, 1
    return count + 1


@compiled
def _add_span(chip: Any, count: int, start: int, end: int) -> int:
    while start < end:
        boundary = min((start | chip.spec.l1_line - 1) + 1, end)
        count, start = _add(chip, count, start, boundary), boundary
    return count


@compiled
def _data_cycles(wave: Wave, lanes: int, quad: int, size: int) -> int:
    """Count a quad's turns at the banks of data, whose words have 4 bytes, or 16 if it is wider."""
    shift, wanted, longest = 2 if size <= 4 else 4, 0, 1  # `wanted` has a byte for each bank
    for lane in range(quad, quad + _QUAD):
        word, is_new = wave.addresses[lane] >> shift, has_lane(lanes, lane)
        for other in range(quad, lane):
            is_new &= wave.addresses[other] >> shift != word or not has_lane(lanes, other)
        wanted += i64(is_new) << 8 * (word % _BANKS)
        longest = max(longest, wanted >> 8 * (word % _BANKS) & 0xFF)
    return longest


@compiled
def _coalesce(
    chip: Any, count: int, wave: Wave, lanes: int, offset: int, size: int
) -> tuple[int, int, bool]:
    """Add the requests for `size` bytes a lane.

    Return their new count, the cycles that a quad at a time would take, and whether all are narrow.
    """
    first, gaps = wave.addresses[0], 0
    for lane in range(LANES):
        gaps |= wave.addresses[lane] - lane * size ^ first
    if lanes == ALL_LANES and not gaps:
        return _add_span(chip, count, first + offset, first + offset + LANES * size), _QUADS, True
    cycles, narrow = 0, True
    for quad in range(0, LANES, _QUAD):
        low, high, before = NEVER, 0, count
        for lane in range(quad, quad + _QUAD):
            if has_lane(lanes, lane):
                address = wave.addresses[lane] + offset
                low, high = min(low, address), max(high, address)
                count = _add_span(chip, count, address, address + size)
        narrow &= high - low < _NARROW
        lookups, longest = 0, 1  # a byte for each bank of tags, which looks up one line a cycle
        for n in range(before, count):
            shift = 8 * (nth_request(chip.requests, n).line % _BANKS)
            lookups += 1 << shift
            longest = max(longest, lookups >> shift & 0xFF)
        if chip.spec.l1_data_banks and high - low >= _NARROW:
            longest = max(longest, _data_cycles(wave, lanes, quad, size))
        cycles += longest
    return count, cycles, narrow


@compiled
def _fewest_lines(chip: Any, count: int, most_bytes: int) -> int:
    """Return how many lines the requested bytes would fill, if they lay side by side."""
    dwords = 0
    for n in range(count):
        dwords += i64(popcount(u64(nth_request(chip.requests, n).dwords)))
    return min(4 * dwords, most_bytes) + chip.spec.l1_line - 1 >> chip.line_bits


@compiled
def _merge_all(chip: Any, count: int) -> int:
    """Merge the requests for each line, however far apart they are. Return the new count."""
    distinct = 0
    for n in range(count):
        request, place = nth_request(chip.requests, n), 0
        while place < distinct and nth_request(chip.requests, place).line != request.line:
            place += 1
        kept = nth_request(chip.requests, place)
        kept.dwords = request.dwords | (kept.dwords if place < distinct else 0)
        kept.line, distinct = request.line, max(distinct, place + 1)
    return distinct


@compiled
def _pack(chip: Any, count: int, fewest: int, start: int, size: int) -> int:
    """Keep `fewest` of the requests, as whole lines. Return how many there are.

    The accesses that share these lines start at different places in them, and so keep different
    ones. Together they then cover the same memory, as if the array had been transposed.
    """
    count = _merge_all(chip, count)
    fewest, dwords = min(fewest, count), u64(nth_request(chip.requests, 0).dwords)
    run = 4 * i64(trailing_zeros(~(dwords >> trailing_zeros(dwords))))  # of adjacent bytes
    first = start // (run if run > 4 else size) % (count // fewest) * fewest
    for n in range(fewest):
        request = nth_request(chip.requests, n)
        request.line = nth_request(chip.requests, first + n).line
        request.dwords = whole_line(chip)
    return fewest


@compiled
def _first_address(wave: Wave, lanes: int) -> int:
    return wave.addresses[i64(trailing_zeros(lanes)) % LANES]


@compiled
def is_in_scratch(wave: Wave, lanes: int) -> bool:
    within_frame = _first_address(wave, lanes) - wave.frame_address
    return 0 <= within_frame < LANES * context_at(wave.context).frame_size


@compiled
def address(chip: Any, wave: Wave, operation: Any, lanes: int) -> tuple[int, int]:
    """Fill `chip.requests`. Return how many there are, and the cycles that the addresser takes."""
    size, pieces = operation.size, 1
    if size > 4 and is_in_scratch(wave, lanes):
        size, pieces = 4, -(-size // 4)  # scratch interleaves the lanes dword by dword
    count = total = 0
    is_quick = size <= 4 and operation.access != Access.ATOMIC
    for piece in range(pieces):
        before = count
        count, cycles, narrow = _coalesce(chip, count, wave, lanes, piece * ROW_BYTES, size)
        total += max(_QUADS // _QUAD, count - before) if narrow and is_quick else cycles
    fewest = _fewest_lines(chip, count, i64(popcount(lanes)) * operation.size)
    if operation.waived & Waiver.SCATTERING.value and count > fewest:
        count = _pack(chip, count, fewest, _first_address(wave, lanes), size)
        total = _QUADS // _QUAD if is_quick else _QUADS
    operation.spent.lines += count
    operation.spent.fewest_lines += fewest
    return count, total
