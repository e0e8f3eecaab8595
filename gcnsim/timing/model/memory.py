"""Models what all compute units share: address translation, L2's slices and HBM's channels."""

from typing import Any

from gcnsim.engine.execute.workers import worker_at
from gcnsim.semantics.memory.bounds import find_region
from gcnsim.semantics.primitives import at, compiled
from gcnsim.semantics.state import Access
from gcnsim.semantics.types import i64
from gcnsim.timing.model.caches import divided, scrambled, use, use_in_set
from gcnsim.timing.model.queues import book
from gcnsim.timing.model.state import entry_at, nth_channel
from gcnsim.timing.parameters import LINE

_MIXED_FOR = 64  # accesses for which a channel counts as mixed, after one in the other direction


@compiled
def _spread(value: int, count: int, salt: int) -> tuple[int, int]:
    """Return which round of `count` a value is in, and which of `count` places it takes in it.

    A dense range fills all places evenly, and a stride does not keep to a few.
    """
    rounds = divided(value, count)[0]
    return rounds, divided(value + scrambled(rounds << 8 | salt), count)[1]


@compiled
def _interleaved(value: int, count: int) -> tuple[int, int]:
    """Spread values as `_spread` does, with each round turned five places past the one before."""
    rounds = divided(value, count)[0]
    return rounds, divided(value + 5 * (rounds + (rounds >> 5) + (rounds >> 10)), count)[1]


@compiled
def _page_of(chip: Any, line: int) -> tuple[int, int]:
    """Return a line's page and its place there. Pages straddle round addresses, as arrays do."""
    lines = chip.spec.tlb_page // LINE
    return divided(line + lines + lines // 2, lines)


@compiled
def _place(chip: Any, line: int) -> int:
    """Choose the first physical line of a page that is used for the first time.

    Where an array happens to lie then changes nothing. Like a real allocation, it starts with a
    round of the slices, and a gap after each page leaves room for that.
    """
    spec, tables = chip.spec, at(i64, worker_at(chip.now.worker).context.regions)
    start = find_region(tables[0], line * LINE)[0]
    chip.placed += 2 * spec.tlb_page // LINE
    return chip.placed + -start % (spec.l2_slices * spec.l2_interleave) % spec.tlb_page // LINE


@compiled
def _look_up(chip: Any, page: int, line: int) -> tuple[int, int]:
    """Return a page's first physical line, and how long it takes to find."""
    address, known = use(chip.table, 0, page)
    entry = entry_at(address)
    if not known:
        entry.value = _place(chip, line)
    return entry.value, 0 if known else chip.spec.tlb_walk


@compiled
def translate(chip: Any, line: int) -> tuple[int, int]:
    """Return the physical line for a virtual one, and the delay in finding it."""
    page, within = _page_of(chip, line)
    first, delay = _look_up(chip, page, line)
    return first + within, delay


@compiled
def translate_in(chip: Any, unit: int, line: int) -> tuple[int, int]:
    """Translate a line as `translate` does, through a compute unit's own TLB."""
    page, within = _page_of(chip, line)
    address, held = use_in_set(chip.tlb, unit, page)
    entry, delay = entry_at(address), 0
    if held != page:
        chip.now.counts.tlb_misses += 1
        entry.value, delay = _look_up(chip, page, line)
        delay += chip.spec.tlb_miss
    return entry.value + within, delay


@compiled
def _in_hbm(chip: Any, number: int, line: int, time: int, writes: bool) -> int:
    """Read or write a line in channel `number`, and return when the channel starts on it."""
    spec, channel = chip.spec, nth_channel(chip.channels, number)
    if writes:
        chip.now.counts.hbm_writes += 1
        channel.writes_left, channel.reads_left = _MIXED_FOR, max(channel.reads_left - 1, 0)
        efficiency = spec.hbm_write_efficiency
    else:
        chip.now.counts.hbm_reads += 1
        channel.reads_left, channel.writes_left = _MIXED_FOR, max(channel.writes_left - 1, 0)
        efficiency = spec.hbm_read_efficiency
    if channel.reads_left and channel.writes_left:
        efficiency = spec.hbm_mixed_efficiency
    cycles = chip.line_cycles / efficiency

    row, bank = _spread(divided(line, spec.hbm_row // LINE)[0], spec.hbm_banks, number)
    bank += number * spec.hbm_banks
    if at(i64, chip.open_rows)[bank] != row:
        at(i64, chip.open_rows)[bank] = row
        cycles += spec.hbm_activation
    start = book(channel.bus, time, cycles)
    if writes:
        return start
    # Refreshes follow the address, not the time, or one more instruction could speed a kernel up.
    refreshed = divided(scrambled(row << 20 | bank), spec.hbm_refresh_interval)[1]
    return start + max(spec.hbm_refresh - refreshed, 0)


@compiled
def route(chip: Any, physical: int) -> tuple[int, int]:
    """Return a line's set in L2, and its number within that set's slice."""
    run = chip.spec.l2_interleave // LINE
    chunk, within = divided(physical, run)
    chunk, number = _interleaved(chunk, chip.spec.l2_slices)
    line = chunk * run + within
    return number * chip.l2.sets + _spread(line, chip.l2.sets, number)[1], line


@compiled
def in_l2(chip: Any, place: int, line: int, time: int, access: int, rounds: int) -> int:
    """Access a line in L2, and return when the answer is back at a first-level cache.

    `place` and `line` are from `route`, and an atomic takes `rounds` turns at the line. An entry's
    value is the time at which its data arrives, doubled, plus one if it is dirty.
    """
    spec, counts, number = chip.spec, chip.now.counts, divided(place, chip.l2.sets)[0]
    cycles = rounds * spec.l2_atomic if access == Access.ATOMIC else spec.l2_interval
    ready = book(nth_channel(chip.channels, number).slice, time, cycles) + int(cycles)

    counts.l2_requests[access] += 1
    address, held = use_in_set(chip.l2, place, line + 1)
    entry, dirty = entry_at(address), i64(access != Access.READ)
    if held == line + 1:
        counts.l2_hits += 1
        entry.value |= dirty
        ready = ready if access == Access.WRITE else max(ready, entry.value >> 1)
    else:
        counts.l2_misses += 1
        if entry.value & 1:
            ready = max(ready, _in_hbm(chip, number, held - 1, ready, True) - spec.hbm_write_buffer)
        if access != Access.WRITE:  # a mask says which bytes were written, so none are fetched
            ready = _in_hbm(chip, number, line, ready, False) + spec.hbm_latency
        entry.value = ready << 1 | dirty
    return ready + (spec.l2_latency if access == Access.READ else spec.l2_write_latency)
