"""Chooses where each counter of a kernel is tallied while a wave runs.

The busiest get SGPRs. They share one if they count the same thing, and need none if others imply
them. The rest get a lane of a VGPR. Only where no register is spare does a `Count` go to memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.graph import Point
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from instrument.assembly import DataLabel
from instrument.rewriting.counting.frequencies import Frequencies, Frequency
from instrument.rewriting.counting.increments import Increment, Lane, Tally
from instrument.rewriting.counting.totals import CounterRow, Term
from instrument.rewriting.spare import Spare
from instrument.snippets.kinds import Amount, Count

_MOST_TERMS = 4  # a longer sum costs more at the exit than a tally is likely to
_FEW = 8  # so many counters outside loops cost less in SGPRs than in a VGPR that must be cleared
_ROW = 8 * LANES  # bytes


class CountAt(NamedTuple):
    """A `Count` in its place: at a point, with its number among the snippets there."""

    point: Point
    number: int
    snippet: Count


@dataclass
class _Counter:
    label: DataLabel
    counts: list[CountAt] = field(default_factory=list)
    depth: int = 0
    frequency: Frequency | None = None  # if it only counts how often one point is reached

    @property
    def dwords(self) -> int:
        amounts = (each.snippet.amount for each in self.counts)
        most = sum(amount if isinstance(amount, int) else LANES for amount in amounts)
        return 2 if self.depth or most >> 32 else 1


class Counters:
    """The counters that may be tallied in registers, the busiest first."""

    def __init__(self, graph: CallGraph, counts: Sequence[CountAt]) -> None:
        self.once, points = graph.root.entry, defaultdict(list)
        for point, _, _ in counts:
            points[point.function].append(point)
        self._frequencies = {
            pc: Frequencies(graph.functions[pc], pc == graph.root.pc, found)
            for pc, found in points.items()
        }
        counters: dict[DataLabel, _Counter] = {}
        for count in counts:
            label = count.snippet.counter.label
            counter = counters.setdefault(label, _Counter(label))
            counter.counts.append(count)
            counter.depth = max(counter.depth, self.depth(count.point))
            is_plain = len(counter.counts) == 1 == count.snippet.amount
            counter.frequency = self._frequency(count.point) if is_plain else None
        self.by_depth = sorted(counters.values(), key=lambda counter: -counter.depth)

        self.cheapest: dict[Frequency, Point] = {}  # where each is best measured
        for each in self._frequencies.values():
            arcs = sorted(each.sums, key=each.cost, reverse=True)
            self.cheapest |= {each.sums[arc]: arc for arc in arcs}

    def arc_of(self, point: Point) -> Point:
        return self._frequencies[point.function].arc_of(point)

    def depth(self, point: Point) -> int:
        return self._frequencies[point.function].depth(point)

    def is_worth_a_sum(self, frequency: Frequency) -> bool:
        arc = self.cheapest[frequency]
        is_costly = any(self._frequencies[arc.function].cost(arc))
        return len(frequency) <= (_MOST_TERMS if is_costly else 1)

    def _frequency(self, point: Point) -> Frequency:
        return self._frequencies[point.function].sums[self.arc_of(point)]


class Tallies:
    """The registers that tally one kernel's counters, and the code that adds to them."""

    def __init__(self, counters: Counters, spare: Spare, earlier_exec: int) -> None:
        self._counters, self._spare, self._earlier_exec = counters, spare, earlier_exec
        self._rows: dict[DataLabel, CounterRow] = {}
        self._shared: dict[Frequency, Sequence[Register]] = {}
        self.moved = defaultdict[Point, list[Increment]](list)  # to the start of an arc
        self.in_place = dict[tuple[Point, int], list[Increment]]()  # for each Count with a tally

        left: defaultdict[DataLabel, list[_Counter]] = defaultdict(list)
        for counter in counters.by_depth:
            if not self._in_sgprs(counter, may_take=counter.depth > 0):
                left[_row_of(counter.label)].append(counter)
        for rest in left.values():
            dwords = max(counter.dwords for counter in rest)
            is_small = dwords == 1 and len(rest) <= min(_FEW, spare.left("s"))
            if is_small or not self._in_lanes(rest, dwords):
                rest = [each for each in rest if not self._in_sgprs(each, may_take=True)]
                self._in_lanes([each for each in rest if each.dwords == 1], 1)

    @property
    def rows(self) -> list[CounterRow]:
        return [row for row in self._rows.values() if row.vgprs or row.sums]

    def _in_sgprs(self, counter: _Counter, may_take: bool) -> bool:
        terms: Sequence[Term] | None = None
        if counter.frequency is not None:
            terms = self._sum_for(counter.frequency, may_take)
        elif may_take and (tally := self._spare.take("s", counter.dwords)):
            self._add_to(tally, counter)
            terms = [(1, tally)]
        if terms is None:
            return False
        if counter.frequency is not None:
            self.in_place[counter.counts[0][:2]] = []
        if terms:
            self._row(counter).sums[_lane_of(counter.label)] = terms
        return True

    def _sum_for(self, frequency: Frequency, may_take: bool) -> list[Term] | None:
        """Find or make the tallies whose sum is a frequency: those that imply it, or its own."""
        counters = self._counters
        for terms in self._ways_to_measure(frequency):
            new = {f: counters.cheapest[f] for _, f in terms if f and f not in self._shared}
            sizes = {f: 2 if counters.depth(arc) else 1 for f, arc in new.items()}
            if sum(sizes.values()) <= may_take * self._spare.left("s"):
                for each, arc in new.items():
                    tally = self._shared[each] = self._spare.take("s", sizes[each])
                    self.moved[arc].append(self._increment(tally, 1, len(tally) == 1))
                return [(sign, self._shared[f] if f else [1]) for sign, f in terms]
        return None

    def _ways_to_measure(
        self, frequency: Frequency
    ) -> Iterator[list[tuple[int, Frequency | None]]]:
        """List sums that give a frequency. None stands for the wave's one entry."""
        once = self._counters.once
        if frequency not in self._shared and self._counters.is_worth_a_sum(frequency):
            terms = sorted(frequency, key=lambda term: (term[0].pc, term[0].when.value))
            yield [(sign, None if arc == once else frozenset({(arc, 1)})) for arc, sign in terms]
        yield [(1, frequency)]

    def _in_lanes(self, counters: Sequence[_Counter], dwords: int) -> bool:
        if not counters or not (vgprs := self._spare.take("v", dwords)):
            return False
        self._row(counters[0]).vgprs = vgprs
        for counter in counters:
            lane = _lane_of(counter.label)
            self._add_to([Lane(vgpr, lane) for vgpr in vgprs[: counter.dwords]], counter)
        return True

    def _add_to(self, tally: Tally, counter: _Counter) -> None:
        is_first = len(counter.counts) == 1 and not counter.depth
        for point, number, count in counter.counts:
            increment = self._increment(tally, count.amount, is_first)
            self.in_place[point, number] = [] if isinstance(count.amount, int) else [increment]
            if isinstance(count.amount, int):  # where a block starts, SCC is seldom live
                self.moved[self._counters.arc_of(point)].append(increment)

    def _increment(self, tally: Tally, amount: Amount, is_first: bool) -> Increment:
        return Increment(tally, amount, is_first, self._earlier_exec)

    def _row(self, counter: _Counter) -> CounterRow:
        start = _row_of(counter.label)
        return self._rows.setdefault(start, CounterRow(start))


def _row_of(label: DataLabel) -> DataLabel:
    return label._replace(offset=label.offset - label.offset % _ROW)


def _lane_of(label: DataLabel) -> int:
    return label.offset % _ROW // 8
