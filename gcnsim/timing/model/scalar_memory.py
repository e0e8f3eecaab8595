"""The scalar cache and the instruction cache, which a few compute units share."""

from typing import Any

from gcnsim.semantics.primitives import compiled
from gcnsim.semantics.state import Access, Wave
from gcnsim.timing.model.caches import use
from gcnsim.timing.model.memory import in_l2, l2_set_of, take_turns
from gcnsim.timing.model.paging import translate
from gcnsim.timing.model.state import entry_at
from gcnsim.timing.parameters import LINE

_BYTES_A_CYCLE = 16


@compiled
def _from_l2(chip: Any, unit: Any, line: int, time: int, access: int) -> int:
    physical, delay = translate(chip, line * LINE >> chip.line_bits)
    time = take_turns(chip, physical, time + delay, 1) if access == Access.ATOMIC else time + delay
    return in_l2(chip, l2_set_of(chip, unit.die, physical), physical, time, access)


@compiled
def _through(chip: Any, cache: Any, counts: Any, unit: Any, line: int, time: int) -> int:
    """Look a line up in a cache, and return when the cache has it."""
    address, present = use(cache, unit.cache_group, line)
    entry = entry_at(address)
    if not present:
        counts.misses += 1
        entry.value = _from_l2(chip, unit, line, time, Access.READ.value)
    elif entry.value > time:
        counts.duplicates += 1
    else:
        counts.hits += 1
    return max(time, entry.value)


@compiled
def fetch(chip: Any, unit: Any, line: int, time: int) -> int:
    """Return when a wave has a line of code. Fetching runs far enough ahead to hide a hit."""
    counts = chip.now.counts.instruction_cache
    return _through(chip, chip.instruction_cache, counts, unit, line, time)


@compiled
def scalar_access(chip: Any, unit: Any, wave: Wave, operation: Any, time: int) -> int:
    """Return when a scalar access is complete."""
    start, cycles = max(time, unit.scalar_free), -(-operation.size // _BYTES_A_CYCLE)
    unit.scalar_free = start + cycles
    address, ready = wave.addresses[0], start
    end = 0 if wave.dropped else (address + operation.size - 1) // LINE + 1
    for line in range(address // LINE, end):
        if operation.coherent:
            arrival = _from_l2(chip, unit, line, start, operation.access)
        else:
            counts = chip.now.counts.scalar_cache
            arrival = _through(chip, chip.scalar_cache, counts, unit, line, start)
        ready = max(ready, arrival)
    return ready + cycles + chip.spec.scalar_cache_latency
