"""Keeps the happens-before order of the LDS operations of a workgroup's waves.

Each wave numbers its LDS operations, and knows how many of every other wave's are over: a vector
clock. A barrier passes on only what a wave had waited for. Atomics pass on what came before them.

A wave has two streams of operations, each in order within itself and with its own entry in a clock.
`ds_*` and `flat_*` count on lgkmcnt. Transfers between memory and LDS count on vmcnt, along with
the wave's other accesses to memory.
"""

from typing import Any

import numba

from gcnsim.check.waits.counters import LGKM_LIMIT, VM_LIMIT
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, compiled, struct_at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, i64, u64

WAVES = 16
LGKM, VM = 0, 1  # the counters, for each of which a wave has a stream
STREAMS = 2 * WAVES
_NEVER = 1 << 62

# Each wave has this structure, followed by its vector clock.
ORDER = struct_of(
    "group",  # the address of the workgroup's clocks, which its history follows
    ("issued", "i8", 2),  # how many operations the wave has begun, by counter
    ("completed", "i8", 2),  # how many of those it has waited for
    "barriers",  # how many it has passed
    "took_lock",  # whether it has run a returning swap since the last barrier
)
_ORDER_BYTES, _CLOCK_BYTES = ORDER.itemsize, 8 * STREAMS
WAVE_BYTES = _ORDER_BYTES + _CLOCK_BYTES
# A workgroup has five clocks. The first two take arrivals at even barriers and at odd ones, as a
# wave may reach the next before others leave this one. Atomics release to the third.
_RELEASED, LAST_READS, LAST_WRITES = 2, 3, 4
GROUP_BYTES = 5 * _CLOCK_BYTES
order_at = struct_at(numba.from_dtype(ORDER))


@compiled
def stream_of(wave: Wave, counter: int) -> int:
    return counter * WAVES + wave.index


@compiled
def clock_of(order: Any) -> Row:
    return at(i64, address_of(order) + _ORDER_BYTES)


@compiled
def group_clock(order: Any, which: int) -> Row:
    return at(i64, order.group + which * _CLOCK_BYTES)


@compiled
def _learn(clock: Row, other: Row) -> None:
    for index in range(STREAMS):
        clock[index] = max(clock[index], other[index])


@compiled
def ahead(order: Any, which: int) -> int:
    """Return a mask of the waves whose last reads, or writes, this wave does not know are over."""
    streams = 0
    for index in range(STREAMS):
        streams |= i64(group_clock(order, which)[index] > clock_of(order)[index]) << index
    return (streams | streams >> WAVES) & low_mask(WAVES)


@helper
def start_order(
    wave: Wave, state: Row, groups: u64, group_bytes: Immediate, waves: Immediate
) -> None:
    """Reset a new wave's order. A workgroup's first wave also clears the clocks and history."""
    order = order_at(address_of(state))
    order.group = i64(groups) + wave.slot // waves * group_bytes
    order.barriers = order.took_lock = 0
    for counter in (LGKM, VM):
        order.issued[counter] = order.completed[counter] = 0
    for index in range(STREAMS):  # a wave's own loads into LDS are left to the `waitcnt` check
        clock_of(order)[index] = _NEVER if index % WAVES == wave.index else 0
    for word in range(group_bytes // 8 if wave.index == 0 else 0):
        at(i64, order.group)[word] = 0


@compiled
def _complete(order: Any, counter: int, outstanding: int) -> None:
    order.completed[counter] = max(order.completed[counter], order.issued[counter] - outstanding)


@helper
def count_operation(state: Row, counter: Immediate) -> None:
    order = order_at(address_of(state))
    order.issued[counter] += 1
    _complete(order, counter, VM_LIMIT if counter == VM else LGKM_LIMIT)


@helper
def await_operations(state: Row, vmcnt: Immediate, lgkmcnt: Immediate) -> None:
    order = order_at(address_of(state))
    _complete(order, VM, vmcnt)
    _complete(order, LGKM, lgkmcnt)


@helper
def arrive(wave: Wave, state: Row, ending: Immediate) -> None:
    """Publish, at a barrier or at the wave's end, how many of its operations are over."""
    order = order_at(address_of(state))
    for counter in (LGKM, VM):
        over = order.issued[counter] if ending else order.completed[counter]
        group_clock(order, order.barriers & 1)[stream_of(wave, counter)] = over


@helper
def depart(state: Row) -> None:
    """Learn, after a barrier, what the other waves published as they arrived."""
    order = order_at(address_of(state))
    _learn(clock_of(order), group_clock(order, order.barriers & 1))
    order.barriers += 1
    order.took_lock = False


@compiled
def release(wave: Wave, order: Any, in_lds: bool) -> None:
    """Publish the wave's finished operations. An atomic in LDS also covers its earlier `ds_*`."""
    released, transfers = group_clock(order, _RELEASED), stream_of(wave, VM)
    own = max(released[wave.index], order.issued[LGKM] if in_lds else order.completed[LGKM])
    _learn(released, clock_of(order))
    released[wave.index], released[transfers] = own, order.completed[VM]


@helper
def synchronise(wave: Wave, state: Row, in_lds: Immediate, acquires: Immediate) -> None:
    """Release after an atomic, and acquire too if it returns a value."""
    order = order_at(address_of(state))
    if wave.lanes:
        release(wave, order, in_lds != 0)
        if acquires:
            _learn(clock_of(order), group_clock(order, _RELEASED))
