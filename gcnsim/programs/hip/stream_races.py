"""Finds operations that touch the same bytes, with nothing to order them.

Two operations of which one polls what the other writes are in touch through a flag. What comes
before the one is then taken to be ordered with what comes after the other.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gcnsim.check.races.touches import Touch
from gcnsim.programs.hip.streams import Operation, VectorClock

_MOST_REMEMBERED = 64  # operations of one lane
_WRITES = Touch.WRITE, Touch.UPDATE
_RIVALS = [(Touch.WRITE, each) for each in (Touch.READ, *_WRITES)] + [(Touch.UPDATE, Touch.READ)]
_FLAGS = [(Touch.POLL, each) for each in _WRITES]
_NEIGHBOURHOOD = 33  # bits. Each allocation has one to itself, until there are thousands


class Contender(NamedTuple):
    """One side of a race."""

    operation: Operation
    touch: Touch
    pc: int  # or 0, if it is no kernel


class StreamRace(NamedTuple):
    """Two operations in the order of their calls, and some bytes that both touch."""

    first: Contender
    second: Contender
    addresses: range


class _Finished:
    def __init__(self, operation: Operation, touches: np.ndarray) -> None:
        self.operation, self._touches = operation, touches

    @functools.cached_property
    def runs(self) -> dict[Touch, np.ndarray]:
        kinds = self._touches[:, 0]
        return {Touch(kind): self._touches[kinds == kind] for kind in {*kinds.tolist()}}

    @functools.cached_property
    def hulls(self) -> dict[int, tuple[int, int]]:
        """The lowest and highest address in each neighbourhood, which rule most pairs out."""
        _, starts, ends, _ = self._touches.T
        places = starts >> _NEIGHBOURHOOD
        inside = {place: places == place for place in np.unique(places).tolist()}
        return {at: (int(starts[own].min()), int(ends[own].max())) for at, own in inside.items()}

    def is_near(self, other: "_Finished") -> bool:
        both = self.hulls.keys() & other.hulls.keys()
        pairs = ((self.hulls[place], other.hulls[place]) for place in both)
        return any(ours[0] < theirs[1] and theirs[0] < ours[1] for ours, theirs in pairs)

    def meetings(
        self, other: "_Finished", kinds: list[tuple[Touch, Touch]]
    ) -> Iterator[StreamRace]:
        for ours, theirs in dict.fromkeys([*kinds, *((b, a) for a, b in kinds)]):
            if ours in self.runs and theirs in other.runs:
                first, second = self.runs[ours], other.runs[theirs]
                # For each run of ours, the first of theirs that ends past its start.
                found = second.take(
                    np.searchsorted(second[:, 2], first[:, 1], "right"), 0, mode="clip"
                )
                meets = (found[:, 1] < first[:, 2]) & (first[:, 1] < found[:, 2])
                if meets.any():
                    a, b = first[meets.argmax()].tolist(), found[meets.argmax()].tolist()
                    sides = (
                        Contender(self.operation, ours, a[3]),
                        Contender(other.operation, theirs, b[3]),
                    )
                    early, late = sorted(sides, key=lambda each: each.operation.number)
                    yield StreamRace(early, late, range(max(a[1], b[1]), min(a[2], b[2])))


class StreamRaces:
    """Holds each finished operation against the latest of the other lanes."""

    def __init__(self, tell: Callable[[StreamRace], None]) -> None:
        self._tell = tell
        self._lanes: defaultdict[Hashable, deque[_Finished]] = defaultdict(
            lambda: deque(maxlen=_MOST_REMEMBERED)
        )
        self._links: set[tuple[Operation, Operation]] = set()  # by a flag, in both directions
        self._suspects: dict[Hashable, StreamRace] = {}

    def add(self, operation: Operation) -> None:
        touches, operation.touches = operation.touches, None
        if touches is None or not touches.size:
            return
        new, covers = _Finished(operation, touches), operation.clock.covers
        for lane, finished in self._lanes.items():
            for old in reversed(finished) if lane != operation.lane else ():
                if covers(old.operation):
                    break
                if new.is_near(old):
                    self._compare(old, new)
        self._lanes[operation.lane].append(new)

    def judge(self, host: VectorClock | None = None) -> None:
        """Tell of the races so far. A kernel that is running could yet turn out to set a flag.

        Given the host's clock when nothing is queued, forget what can race no more.
        """
        suspects, self._suspects = self._suspects, {}
        for race in suspects.values():
            first, second = race.first.operation, race.second.operation
            if not self._leads(first, second) and not self._leads(second, first):
                self._tell(race)
        for lane in [*self._lanes] if host else ():
            if host and host.covers(self._lanes[lane][-1].operation):
                del self._lanes[lane]
        if not self._lanes:
            self._links.clear()

    def _compare(self, old: _Finished, new: _Finished) -> None:
        if any(old.meetings(new, _FLAGS)):
            self._links |= {(old.operation, new.operation), (new.operation, old.operation)}
        elif race := next(old.meetings(new, _RIVALS), None):
            self._suspects.setdefault(identity_of(race), race)

    def _leads(self, source: Operation, goal: Operation) -> bool:
        """Say whether streams and flags together lead from one operation to another."""
        reached, left = [source], set(self._links)
        for operation in reached:  # which grows meanwhile
            taken = {link for link in left if link[0].clock.covers(operation)}
            reached += [target for _, target in taken]
            left -= taken
        return any(map(goal.clock.covers, reached[1:]))


def identity_of(race: StreamRace) -> Hashable:
    """Return what repeats of a race have in common."""
    return frozenset((each.operation.site.frames, each.pc) for each in (race.first, race.second))
