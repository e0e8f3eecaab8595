"""A compute unit's LDS: a port for each pair of SIMDs, and the banks behind both."""

from typing import Any

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.primitives import compiled, popcount, trailing_zeros
from gcnsim.semantics.state import LANES, Access, Wave
from gcnsim.semantics.types import i64, u8, u32, u64
from gcnsim.timing.model.queues import enqueue
from gcnsim.timing.model.state import LDS_WORDS
from gcnsim.timing.parameters import MOST_LDS_BANKS
from gcnsim.timing.waivers import Waiver


@compiled
def _bank_cycles(chip: Any, wave: Wave, operation: Any, lanes: int) -> tuple[int, int]:
    """Return the cycles that one piece takes, and how many it would take without conflicts.

    As many lanes go at once as could fill the banks. A bank gives one word a cycle, to all lanes
    that want it, except that atomics take turns.
    """
    shift = 2 + (operation.size > 4) + (operation.size > 8)
    together, take_turns = 4 * chip.spec.lds_banks >> shift, operation.access == Access.ATOMIC
    addresses, loads, stamps, cycles = wave.addresses, chip.bank_loads, chip.stamps, 0
    least = LANES >> i64(trailing_zeros(together))
    for group in range(least):
        first = group * together
        low, high = u32(addresses[first]), u32(addresses[first])
        for lane in range(u64(first), u64(first + together)):
            low, high = min(low, u32(addresses[lane])), max(high, u32(addresses[lane]))
        if (high >> shift) - (low >> shift) < together and not take_turns:  # a word to a bank
            cycles += 1
            continue
        chip.stamp += 1
        stamp, longest = u32(chip.stamp), u8(1)  # a stamped word is being read already
        for lane in range(u64(first), u64(first + together)):
            if has_lane(lanes, lane):
                word = u64(addresses[lane] >> shift & LDS_WORDS - 1)
                loads[word & u64(together - 1)] += (stamps[word] != stamp) | take_turns
                stamps[word] = stamp
        for bank in range(MOST_LDS_BANKS):
            longest, loads[bank] = max(longest, loads[bank]), 0
        cycles += longest
    return cycles, least


@compiled
def lds_access(
    chip: Any, unit: Any, port: int, wave: Wave, operation: Any, lanes: int, time: int
) -> int:
    """Return when an access is complete. One without lanes, a permute, only crosses the banks."""
    counts, pieces = chip.now.counts, operation.pieces
    cycles, least = _bank_cycles(chip, wave, operation, lanes)
    cycles = least if operation.waived & Waiver.BANK_CONFLICTS.value else cycles
    operation.spent.lds_cycles += pieces * cycles
    operation.spent.bank_conflicts += pieces * (cycles - least)
    counts.lds_bytes += pieces * i64(popcount(lanes)) * operation.size

    start = max(time, unit.ports_free[port])
    unit.ports_free[port] = start + operation.operand * chip.spec.lds_port
    # A port that is behind must not keep the banks from serving the other.
    unit.banks_free = max(time, unit.banks_free) + pieces * cycles
    end = max(unit.ports_free[port], unit.banks_free)
    enqueue(unit.lds_queue, end)
    return end + chip.spec.lds_latency
