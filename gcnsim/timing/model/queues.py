"""Queues and calendars, the two ways in which work waits for a unit.

An access is followed all the way to memory and back as it issues, so nothing needs an event of its
own. A unit that serves in order then only has to remember when its last few jobs finish. One that
is shared gets requests for any time, in any order, and keeps a calendar.
"""

from typing import Any

from gcnsim.semantics.primitives import compiled
from gcnsim.timing.model.state import PERIOD, PERIODS


@compiled
def drained_to(queue: Any, outstanding: int) -> int:
    """Return when the queue will hold at most `outstanding` of the jobs that are now in it."""
    if queue.count <= outstanding:
        return 0
    return queue.times[queue.count - 1 - outstanding & len(queue.times) - 1]


@compiled
def enqueue(queue: Any, finish: int) -> None:
    queue.times[queue.count & len(queue.times) - 1] = max(finish, drained_to(queue, 0))
    queue.count += 1


@compiled
def book(calendar: Any, time: int, cycles: float) -> int:
    """Take `cycles` from the first periods that have any left, and say when the work starts."""
    first = period = time // PERIOD
    calendar.busy += cycles
    start = 0
    while True:
        if calendar.full_from <= period < calendar.full_until:
            first, period = min(first, calendar.full_from), calendar.full_until
        page = period % PERIODS
        if calendar.periods[page] != period:
            calendar.periods[page], calendar.booked[page] = period, 0.0
        booked = calendar.booked[page]
        if booked < PERIOD:
            start = start or max(time, period * PERIOD + int(booked))
            calendar.booked[page] = booked + cycles
            cycles -= PERIOD - booked
            if cycles <= 0:
                break
        period += 1
    if period - first > 1:  # spare later requests the walk through a long backlog
        calendar.full_from, calendar.full_until = first, period
    return start
