"""A compute unit's vector memory pipeline: the addresser, which coalesces lanes, and L1.

It serves instructions in order, so a hit waits behind an earlier miss of any wave.
"""

from typing import Any

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.primitives import compiled, popcount, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, Access, Wave, context_at
from gcnsim.semantics.types import i64
from gcnsim.timing.model.caches import prefetch_set, use
from gcnsim.timing.model.memory import in_l2, route, translate_in
from gcnsim.timing.model.queues import drained_to, enqueue
from gcnsim.timing.model.state import NEVER, entry_at, nth_request
from gcnsim.timing.parameters import LINE

# The addresser takes a quad of lanes a cycle, or four quads if each keeps to 16 bytes of dwords.
_QUAD, _QUADS, _NARROW = 4, 16, 16
_TAG_BANKS = 4
_WHOLE_LINE = 0xFFFF  # as a mask of dwords


@compiled
def _add(chip: Any, count: int, start: int, end: int) -> int:
    """Merge bytes of one line into a recent request, or else add one. Return the new count."""
    line, dwords = start // LINE, (2 << (end - 1) % LINE // 4) - (1 << start % LINE // 4)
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
        boundary = min((start | LINE - 1) + 1, end)
        count, start = _add(chip, count, start, boundary), boundary
    return count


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
            shift = 8 * (nth_request(chip.requests, n).line % _TAG_BANKS)
            lookups += 1 << shift
            longest = max(longest, lookups >> shift & 0xFF)
        cycles += longest
    return count, cycles, narrow


@compiled
def _address(chip: Any, wave: Wave, operation: Any, lanes: int) -> tuple[int, int]:
    """Fill `chip.requests`. Return how many there are, and the cycles that the addresser takes."""
    size, pieces = operation.size, 1
    within_frame = wave.addresses[i64(trailing_zeros(lanes)) % LANES] - wave.frame_address
    if size > 4 and 0 <= within_frame < LANES * context_at(wave.context).frame_size:
        size, pieces = 4, -(-size // 4)  # scratch interleaves the lanes dword by dword
    count = total = 0
    for piece in range(pieces):
        before = count
        count, cycles, narrow = _coalesce(chip, count, wave, lanes, piece * ROW_BYTES, size)
        if narrow and size <= 4 and operation.access != Access.ATOMIC:
            cycles = max(_QUADS // _QUAD, count - before)
        total += cycles
    return count, total


@compiled
def _look_up(chip: Any, unit: Any, operation: Any, request: Any) -> None:
    """Look a request up in L1, which writes through and keeps a written line only if whole."""
    reads = operation.access == Access.READ
    request.entry = request.hits = 0
    if not operation.coherent and (reads or request.dwords == _WHOLE_LINE):
        request.entry, present = use(chip.l1, unit.number, request.line)
        request.hits = present and reads
    if not request.hits:
        physical, request.delay = translate_in(chip, unit.number, request.line)
        request.l2_set, request.l2_line = route(chip, physical)
        prefetch_set(chip.l2, request.l2_set)


@compiled
def vector_access(chip: Any, unit: Any, wave: Wave, operation: Any, lanes: int, time: int) -> int:
    """Return when a vector access is complete."""
    spec, counts, access = chip.spec, chip.now.counts, operation.access
    count, cycles = _address(chip, wave, operation, lanes)
    counts.l1_busy += cycles
    counts.l1_bytes += i64(popcount(lanes)) * operation.size
    if unit.last_step != chip.now.steps:
        unit.last_step = chip.now.steps
        for number in range(unit.number * chip.l1.sets, (unit.number + 1) * chip.l1.sets):
            prefetch_set(chip.l1, number)
    for n in range(count):  # all first, so that the host fetches their sets side by side
        _look_up(chip, unit, operation, nth_request(chip.requests, n))
    start = sent = arrival = max(time, unit.addresser_free)
    for n in range(count):
        request = nth_request(chip.requests, n)
        if request.hits:
            arrival = max(arrival, entry_at(request.entry).value)
            continue
        sent = max(sent, drained_to(unit.requests, spec.l1_requests - 1))
        translated = sent + request.delay
        answered = in_l2(chip, request.l2_set, request.l2_line, translated, access, request.rounds)
        enqueue(unit.requests, answered)
        counts.l1_requests[access] += 1
        if request.entry:
            entry_at(request.entry).value = answered if access == Access.READ else sent
        counts.read_latency += answered - sent if access == Access.READ else 0
        # The last line to arrive has only its share of the instruction's cycles still to go.
        arrival = max(arrival, answered - min(sent - start, cycles - 1))
        sent += 1
    unit.addresser_free = max(start + cycles, sent)
    enqueue(unit.vector_queue, unit.addresser_free)
    if access == Access.WRITE:
        return arrival + cycles + spec.l1_latency
    unit.return_free = max(arrival, unit.return_free) + cycles
    return unit.return_free + spec.l1_latency
