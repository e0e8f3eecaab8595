"""A compute unit's L1. It serves instructions in order, so a hit waits behind an earlier miss."""

from typing import Any

from gcnsim.semantics.primitives import compiled, popcount
from gcnsim.semantics.state import Access, Wave
from gcnsim.semantics.types import i64
from gcnsim.timing.model.addresser import address, is_in_scratch, whole_line
from gcnsim.timing.model.caches import prefetch_set, scrambled, use
from gcnsim.timing.model.memory import in_l2, l2_set_of, take_turns
from gcnsim.timing.model.paging import translate_in
from gcnsim.timing.model.queues import drained_to, enqueue
from gcnsim.timing.model.state import entry_at, nth_request
from gcnsim.timing.waivers import Waiver


@compiled
def _look_up(chip: Any, unit: Any, operation: Any, request: Any) -> None:
    """Look a request up in L1, which writes through and keeps a written line only if whole."""
    reads = operation.access == Access.READ
    request.entry = request.hits = 0
    if not operation.coherent and (reads or request.dwords == whole_line(chip)):
        request.entry, present = use(chip.l1, unit.number, request.line)
        request.hits = present and reads
    if not request.hits:
        request.physical, request.delay = translate_in(chip, unit.number, request.line)
        request.l2_set = l2_set_of(chip, unit.die, request.physical)
        prefetch_set(chip.l2, request.l2_set)


@compiled
def _send(chip: Any, operation: Any, request: Any, time: int) -> int:
    """Send a request on to L2, and return when the answer is back."""
    if operation.access == Access.ATOMIC:
        line, rounds = request.physical, request.rounds
        if operation.waived & Waiver.CONTENTION.value:
            line, rounds = scrambled(chip.now.counts.l1_requests[Access.ATOMIC.value]), 1
        time = take_turns(chip, line, time, rounds)
    return in_l2(chip, request.l2_set, request.physical, time, operation.access)


@compiled
def vector_access(chip: Any, unit: Any, wave: Wave, operation: Any, lanes: int, time: int) -> int:
    """Return when a vector access is complete."""
    spec, counts, access = chip.spec, chip.now.counts, operation.access
    spent, l2_hits = operation.spent, counts.l2_hits
    if lanes and is_in_scratch(wave, lanes):
        spent.scratch_accesses += 1
        if operation.waived & Waiver.SCRATCH.value:
            return time
    count, cycles = address(chip, wave, operation, lanes)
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
            spent.l1_hits += 1
            continue
        sent = max(sent, drained_to(unit.requests, spec.l1_requests - 1))
        answered = _send(chip, operation, request, sent + request.delay)
        enqueue(unit.requests, answered)
        counts.l1_requests[access] += 1
        if request.entry:
            entry_at(request.entry).value = answered if access == Access.READ else sent
        counts.read_latency += answered - sent if access == Access.READ else 0
        # The last line to arrive has only its share of the instruction's cycles still to go.
        arrival = max(arrival, answered - min(sent - start, cycles - 1))
        sent += 1
    spent.l2_hits += counts.l2_hits - l2_hits
    unit.addresser_free = max(start + cycles, sent)
    enqueue(unit.vector_queue, unit.addresser_free)
    if access == Access.WRITE:
        return arrival + cycles + spec.l1_latency
    unit.return_free = max(arrival, unit.return_free) + cycles
    return unit.return_free + spec.l1_latency
