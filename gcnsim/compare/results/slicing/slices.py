"""Slice one kernel's trace backwards, as far as the values that the other kernel has too."""

import functools
import heapq
import itertools
from collections.abc import Iterable

from gcnsim.compare.pair import Side
from gcnsim.compare.results.slicing.dependence import Dependences, TracedValue
from gcnsim.compare.results.slicing.replay import GroupReplay
from gcnsim.compare.results.slicing.trace import ADDRESS, MOST_STEPS, StepTrace
from gcnsim.compare.results.slicing.values import Likeness, Pool, Resemblance
from gcnsim.compare.results.stores import host_address
from gcnsim.semantics.state import POISON

_MOST_VALUES = 3000
_MOST_SHARED = 4  # values in a row that the other kernel has, through which a slice goes on


class Traced(Dependences):
    """One side's run of a workgroup, with its lines and the values that each wave has."""

    def __init__(self, side: Side, workgroup: int, address: int) -> None:
        """`address` is that of the byte whose last store is wanted."""
        trace = StepTrace(host_address(side.memory, address))
        has_ended = GroupReplay(side, workgroup, trace, MOST_STEPS).run()
        self.is_complete = has_ended and not trace.is_full
        super().__init__(trace)
        self.memory, self.places = side.memory, side.launch.places
        self.pool = functools.cache(functools.partial(Pool, self))
        self.line_of_site = functools.cache(self._line_of_site)

    def pc(self, value: TracedValue) -> int:
        return self.site(value.step).pc

    def line(self, value: TracedValue) -> str | None:
        return self.line_of_site(int(self.steps["site"][value.step]))

    def _line_of_site(self, site: int) -> str | None:
        line = self.places.images.line_at(self.trace.sites[site].pc)
        return str(line) if line else None


class Slice:
    """The values of one kernel that lead to some `roots`, and that may be wrong."""

    def __init__(self, own: Traced, other: Traced) -> None:
        self._own, self._other = own, other
        self.user: dict[TracedValue, TracedValue | None] = {}  # the next value on the way to a root
        self.match = functools.cache(self._match)

    def extend(self, roots: Iterable[TracedValue]) -> None:
        """Add values and what led to them, first along values that the other kernel lacks."""
        order = itertools.count()
        pending: list[tuple[int, int, TracedValue, TracedValue | None]]
        pending = [(0, next(order), root, None) for root in roots]
        limit = len(self.user) + _MOST_VALUES
        while pending and len(self.user) < limit:
            shared, _, value, user = heapq.heappop(pending)
            if value in self.user:
                continue
            self.user[value] = user
            shared = 0 if self.is_absent(value) else shared + 1
            if shared <= _MOST_SHARED and not (user and self.is_right(value)):
                for each in self._own.inputs(value):
                    heapq.heappush(pending, (shared, next(order), each, value))

    def is_absent(self, value: TracedValue) -> bool:
        return self.match(value).likeness is Likeness.ABSENT

    def is_right(self, value: TracedValue) -> bool:
        """Say whether the other kernel has a value on the same line, and that not by chance.

        An instruction that only returns an input may have been meant to do something else.
        """
        (likeness, sites), line = self.match(value), self._own.line(value)
        if likeness is not Likeness.SAME or value.is_mask:  # which may be inverted
            return False
        if line and line not in map(self._other.line_of_site, set(sites.tolist())):
            return False
        row, active = self._own.row(value), self._own.active(value.step)
        inputs = (each for each in self._own.inputs(value) if each.lane == value.lane)
        is_load = self._own.site(value.step).sources
        return bool(is_load) or not any((self._own.row(e) == row)[active].all() for e in inputs)

    def _match(self, value: TracedValue) -> Resemblance:
        row, active = self._own.row(value), self._own.active(value.step)
        if row[value.lane] == POISON:  # which both may have, from a register that nothing wrote
            return Resemblance(Likeness.ABSENT, row[:0])
        pool = self._other.pool(self._own.wave(value.step))
        found = pool.match(row, active, value.lane, value.is_mask)
        is_private = value.register.file == ADDRESS and not row[value.lane]
        return found._replace(likeness=Likeness.CHANCE) if is_private else found
