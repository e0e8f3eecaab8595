"""Models what compute units share: each die's L2, and the channels of L3 and HBM behind them all.

Addresses are physical, and count lines of L1. A line of L2 or L3 may hold two of those, its
*sectors*, which are fetched and written back apart. An entry's value is the time at which its data
arrives, above a mask of the sectors that are present and a mask of those that are dirty.
"""

from typing import Any

from gcnsim.semantics.primitives import at, compiled
from gcnsim.semantics.state import Access
from gcnsim.semantics.types import i64
from gcnsim.timing.model.caches import divided, scrambled, use_in_set
from gcnsim.timing.model.queues import book
from gcnsim.timing.model.state import entry_at, nth_channel, nth_entry

_MIXED_FOR = 64  # accesses for which a channel counts as mixed, after one in the other direction
_PRESENT, _TIME = 2, 4  # the lowest bit of each in an entry's value
_MASKS = (1 << _TIME) - 1


@compiled
def _spread(value: int, count: int, salt: int) -> tuple[int, int]:
    """Return which round of `count` a value is in, and which of `count` places it takes in it.

    A dense range fills all places evenly, and a stride does not keep to a few.
    """
    rounds = divided(value, count)[0]
    return rounds, divided(value + scrambled(rounds << 8 | salt), count)[1]


@compiled
def _interleaved(chip: Any, physical: int, count: int) -> tuple[int, int]:
    """Return which of `count` slices has a line, and the number of the whole line within that.

    Each round of the slices starts five places past the one before.
    """
    run = chip.spec.l2_interleave >> chip.line_bits + chip.sector_bits
    chunk, within = divided(physical >> chip.sector_bits, run)
    rounds = divided(chunk, count)[0]
    number = divided(chunk + 5 * (rounds + (rounds >> 5) + (rounds >> 10)), count)[1]
    return number, rounds * run + within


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
    cycles = chip.hbm_cycles / efficiency

    line_bits = chip.line_bits + chip.sector_bits
    row, bank = _spread(divided(line, spec.hbm_row >> line_bits)[0], spec.hbm_banks, number)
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
def _behind_l2(chip: Any, physical: int, time: int, writes: bool) -> int:
    """Return when a line that L2 reads is back, or when a channel starts on one that it writes.

    A line's way from L3 to HBM is booked as it becomes dirty, since a real L3 is never empty.
    """
    spec, counts = chip.spec, chip.now.counts
    number, line = _interleaved(chip, physical, spec.chip_dies * spec.l2_slices)
    counts.l2_write_backs += writes
    counts.l2_fills += not writes
    if not spec.l3_size:
        return _in_hbm(chip, number, line, time, writes) + (0 if writes else spec.hbm_latency)
    ready = book(nth_channel(chip.channels, number).l3, time, chip.l3_cycles)
    place = number * chip.l3.sets + _spread(line, chip.l3.sets, number)[1]
    address, held = use_in_set(chip.l3, place, line + 1)
    entry, sector = entry_at(address), 1 << (physical & chip.sector_bits)
    value = entry.value if held == line + 1 else 0
    if writes:
        entry.value = value | sector | sector << _PRESENT
        return ready if value & sector else _in_hbm(chip, number, line, ready, True)
    if not value & sector << _PRESENT:
        arrival = _in_hbm(chip, number, line, ready, False) + spec.hbm_latency
        entry.value = value = arrival << _TIME | value & _MASKS | sector << _PRESENT
    return max(ready, value >> _TIME) + spec.l3_latency


@compiled
def l2_set_of(chip: Any, die: int, physical: int) -> int:
    number, line = _interleaved(chip, physical, chip.spec.l2_slices)
    mixed = scrambled(line << 8 | number) if chip.spec.l2_random_sets else line
    first = (die * chip.spec.l2_slices + number) * chip.l2.sets
    return first + _spread(mixed, chip.l2.sets, number)[1]


@compiled
def take_turns(chip: Any, physical: int, time: int, rounds: int) -> int:
    """Return when `rounds` of atomics on a line are done. Several dies can only agree behind L2."""
    spec, cycles = chip.spec, rounds * chip.spec.l2_atomic
    number = _interleaved(chip, physical, spec.chip_dies * spec.l2_slices)[0]
    channel = nth_channel(chip.channels, number)
    if spec.chip_dies == 1:
        return book(channel.slice, time, cycles) + int(cycles)
    return book(channel.l3, time, cycles) + int(cycles) + spec.l3_latency


@compiled
def _write_back(chip: Any, key: int, value: int, time: int) -> int:
    """Send an entry's dirty sectors on, and return when its place can be used again."""
    for n in range(2):
        if value >> n & 1:
            started = _behind_l2(chip, (key - 1 << chip.sector_bits) + n, time, True)
            time = max(time, started - chip.spec.hbm_write_buffer)
    return time


@compiled
def write_back_all(chip: Any, time: int) -> int:
    """Hand all dirty lines on, so that other dies will see them. Return how long L3 takes."""
    slices, before = chip.spec.chip_dies * chip.spec.l2_slices, chip.now.counts.l2_write_backs
    for n in range(slices * chip.l2.sets * chip.l2.row):
        entry = nth_entry(chip.l2.entries, n)
        _write_back(chip, entry.key, entry.value, time)
        entry.value &= -1 << _PRESENT
    return int((chip.now.counts.l2_write_backs - before) * chip.l3_cycles / slices)


@compiled
def in_l2(chip: Any, place: int, physical: int, time: int, access: int) -> int:
    """Access a line in its set, and return when the answer is back at a first-level cache.

    An atomic has had its turns by `time`.
    """
    spec, counts, ready = chip.spec, chip.now.counts, time
    if access != Access.ATOMIC:
        channel = nth_channel(chip.channels, divided(place, chip.l2.sets)[0])
        ready = book(channel.slice, time, spec.l2_interval) + int(spec.l2_interval)

    counts.l2_requests[access] += 1
    key, sector = (physical >> chip.sector_bits) + 1, 1 << (physical & chip.sector_bits)
    address, held = use_in_set(chip.l2, place, key)
    entry, dirty = entry_at(address), 0 if access == Access.READ else sector
    if held != key:
        ready, entry.value = _write_back(chip, held, entry.value, ready), 0
    if entry.value & sector << _PRESENT:
        counts.l2_hits += 1
        entry.value |= dirty
        ready = ready if access == Access.WRITE else max(ready, entry.value >> _TIME)
    else:
        counts.l2_misses += 1
        if access != Access.WRITE:  # a mask says which bytes were written, so none are fetched
            ready = _behind_l2(chip, physical, ready, False)
        entry.value = ready << _TIME | entry.value & _MASKS | sector << _PRESENT | dirty
    return ready + (spec.l2_latency if access == Access.READ else spec.l2_write_latency)
