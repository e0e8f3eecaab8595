"""Which LDS operations of a workgroup's waves come before which.

Each wave numbers its LDS operations, and knows how many of every other wave's are over: a vector
clock. A barrier passes on only what a wave had waited for. Atomics pass on what came before them.
"""

from typing import Any

import numba
import numpy as np

from gcnsim.check.waitcnt_counters import LGKM_LIMIT
from gcnsim.semantics.handlers import procedure
from gcnsim.semantics.primitives import address_of, at, compiled, struct_at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, i64

WAVES = 16
_NEVER = 1 << 62

# In each wave, followed by its clock.
ORDER = np.dtype(
    [
        ("group", "i8"),  # address of the workgroup's clocks, which its history follows
        ("issued", "i8"),
        ("completed", "i8"),
        ("barriers", "i8"),
        ("took_lock", "i8"),  # since the last barrier
    ]
)
_ORDER_BYTES, _CLOCK_BYTES = ORDER.itemsize, 8 * WAVES
WAVE_BYTES = _ORDER_BYTES + _CLOCK_BYTES
# A workgroup's clocks. The first two take arrivals at even barriers and at odd ones, as a wave may
# reach the next before others leave this one.
_RELEASED, LAST_READS, LAST_WRITES = 2, 3, 4
GROUP_BYTES = 5 * _CLOCK_BYTES
order_at = struct_at(numba.from_dtype(ORDER))


@compiled
def clock_of(order: Any) -> Row:
    return at(i64, address_of(order) + _ORDER_BYTES)


@compiled
def group_clock(order: Any, which: int) -> Row:
    return at(i64, order.group + which * _CLOCK_BYTES)


@compiled
def _learn(clock: Row, other: Row) -> None:
    for index in range(WAVES):
        clock[index] = max(clock[index], other[index])


@compiled
def ahead(order: Any, which: int) -> int:
    """A mask of the waves whose last reads, or last writes, this wave does not know to be over."""
    waves = 0
    for index in range(WAVES):
        waves |= i64(group_clock(order, which)[index] > clock_of(order)[index]) << index
    return waves


@procedure
def start_order(
    wave: Wave, state: Row, groups: Immediate, group_bytes: Immediate, waves: Immediate
) -> None:
    order = order_at(address_of(state))
    order.group = groups + wave.slot // waves * group_bytes
    order.issued = order.completed = order.barriers = order.took_lock = 0
    for index in range(WAVES):
        clock_of(order)[index] = _NEVER if index == wave.index else 0
    for word in range(group_bytes // 8 if wave.index == 0 else 0):
        at(i64, order.group)[word] = 0


@procedure
def count_lds_operation(state: Row) -> None:
    order = order_at(address_of(state))
    order.issued += 1
    order.completed = max(order.completed, order.issued - LGKM_LIMIT)


@procedure
def await_lds(state: Row, outstanding: Immediate) -> None:
    order = order_at(address_of(state))
    order.completed = max(order.completed, order.issued - outstanding)


@procedure
def arrive(wave: Wave, state: Row, ending: Immediate) -> None:
    order = order_at(address_of(state))
    group_clock(order, order.barriers & 1)[wave.index] = order.issued if ending else order.completed


@procedure
def depart(state: Row) -> None:
    order = order_at(address_of(state))
    _learn(clock_of(order), group_clock(order, order.barriers & 1))
    order.barriers += 1
    order.took_lock = False


@compiled
def release(wave: Wave, order: Any, own: int) -> None:
    released = group_clock(order, _RELEASED)
    before = released[wave.index]
    _learn(released, clock_of(order))
    released[wave.index] = max(before, own)


@procedure
def synchronise(wave: Wave, state: Row, in_lds: Immediate, acquires: Immediate) -> None:
    """After an atomic. One in LDS is behind the wave's earlier LDS operations without a wait."""
    order = order_at(address_of(state))
    if wave.lanes:
        release(wave, order, order.issued if in_lds else order.completed)
        if acquires:
            _learn(clock_of(order), group_clock(order, _RELEASED))
