"""Holds back a race on a load until the wave that made it uses the value.

Where a tensor is smaller than the workgroup, Triton lets several waves load each element, and masks
the stores of all but one. And a compiler may hoist a load out of its condition, and select its
value afterwards. What goes nowhere cannot go wrong.
"""

from typing import Any

from gcnsim.check.log import report_in_detail
from gcnsim.check.races.stamps import accessor_of, sibling_of, wave_of
from gcnsim.check.races.state import HELD, nth_held, order_at, sibling_order
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled
from gcnsim.semantics.state import Wave, wave_at
from gcnsim.semantics.types import Immediate, Row, u64


@compiled
def hold(wave: Wave, order: Any, reporter: int, other: int, lanes: int, details: Any) -> bool:
    """Keep a report with the wave whose load may be redundant. Return False if there is none."""
    _, ours, theirs, _ = details
    if sibling_of(order, theirs) < 0 or wave_of(order, theirs) == order.number:
        return False
    load = ours if accessor_of(order, ours).redundant_bit else theirs
    reader, bit = (
        sibling_order(order, sibling_of(order, load)),
        accessor_of(order, load).redundant_bit,
    )
    if not bit & ~reader.used_loads:
        return False
    for n in range(HELD):
        held = nth_held(reader, n)
        if n == reader.held_count:
            held.bit, held.wave, held.reporter = bit, address_of(wave), reporter
            held.other, held.lanes, reader.held_count = other, lanes, n + 1
            held.address, held.ours, held.theirs = details[0], ours, theirs
        if held.reporter == reporter and held.other == other:
            break
    return True


@compiled
def use_loads(order: Any, bits: int) -> None:
    """Note that the wave uses what these loads gave it, and report the races that they had."""
    new, order.used_loads = bits & ~order.used_loads, order.used_loads | bits
    for n in range(order.held_count if new else 0):
        held = nth_held(order, n)
        if held.bit & new:
            details = held.address, held.ours, held.theirs, 0
            report_in_detail(wave_at(held.wave), held.reporter, held.other, held.lanes, details)


@helper
def select_loads(state: Row, lanes: u64, mask: u64, if_clear: Immediate, if_set: Immediate) -> None:
    bits = (if_clear if lanes & ~mask else 0) | (if_set if lanes & mask else 0)
    use_loads(order_at(address_of(state)), bits)
