"""Search for the earliest value of the second kernel whose repair mends a workgroup's results."""

import itertools
from collections.abc import Iterator

import numpy as np

from gcnsim.compare.pair import Pair
from gcnsim.compare.results.final_state import arrays_of
from gcnsim.compare.results.slicing.dependence import TracedValue
from gcnsim.compare.results.slicing.repair import Repair, Repairs
from gcnsim.compare.results.slicing.slices import Slice, Traced
from gcnsim.compare.results.slicing.trace import ADDRESS, Stored, TracedSite
from gcnsim.compare.results.slicing.values import Likeness
from gcnsim.device.memory.buffers import Memory
from gcnsim.device.options import LaunchOptions
from gcnsim.isa import SCC, Flow, Register

_PLAIN = LaunchOptions(check=False, count=False, threads=1)
_MOST_SUSPECTS = 250  # on each side
_MOST_TRIALS = 3000
_MOST_WORK = 50_000_000  # in all trials. A unit is an instruction, or 256 bytes to restore
_OF_ANOTHER_LINE = 2  # what that adds to the rank of a pair of values
_SURELY_RIGHT = 4  # the rank of such a value. The others have their likeness


class Search:
    """Traces one workgroup on both sides, and slices each trace from the store of a byte."""

    def __init__(self, pair: Pair, addresses: tuple[int, int], workgroup: int) -> None:
        self._pair, self._addresses, self._workgroup = pair, addresses, workgroup
        self.ours = Traced(pair.first(**_PLAIN), workgroup, addresses[0])
        self.theirs = Traced(pair.second(**_PLAIN), workgroup, addresses[1])
        self._our_slice = Slice(self.ours, self.theirs)
        self.their_slice = Slice(self.theirs, self.ours)

    def earliest_repair(self) -> Repair | None:
        """Return the earliest repair with which the workgroup leaves what the original's does."""
        if not (self.ours.is_complete and self.theirs.is_complete):
            return None
        if self._has_right_byte(self.theirs.memory):  # so it takes other workgroups to spoil it
            return None
        self._slice()
        side = self._pair.second(**_PLAIN)
        repairs = Repairs(side, self._workgroup, self.ours, self.theirs)

        best, end, work = None, len(self.theirs.steps), 0
        earlier = (each for each in self._guesses(repairs) if each.value.step < end)
        for repair in itertools.islice(earlier, _MOST_TRIALS):
            if repairs.run(repair) and self._is_mended(side.memory):
                best, end = repair, repair.value.step
            work += repairs.replay.instructions + repairs.replay.size // 256
            if work > _MOST_WORK:
                break
        return best

    def _is_mended(self, memory: Memory) -> bool:
        if not self._has_right_byte(memory):
            return False
        counterparts, both = self._pair.counterparts, (self.ours.memory, memory)
        pairs = *arrays_of(*both), *counterparts.variables(*both), *counterparts.anonymous(*both)
        return all(
            np.array_equal(counterparts.translated(ours.bytes, ours.address), theirs.bytes)
            for ours, theirs in pairs
        )

    def _has_right_byte(self, memory: Memory) -> bool:
        expected = self.ours.memory.view(self._addresses[0], 1)
        return np.array_equal(np.asarray(expected), np.asarray(memory.view(self._addresses[1], 1)))

    def _slice(self) -> None:
        """Slice from the stores' data and addresses, and then from what steered their lane."""
        ours, theirs = self.ours, self.theirs
        right, wrong = ours.trace.last_store, theirs.trace.last_store
        storers = [(t.wave(s.step), s.lane) for t, s in ((ours, right), (theirs, wrong)) if s]
        if not storers:  # the byte differed from the start
            return
        (wave, lane), is_alike = storers[0], storers[1:] == storers[:1]
        roots = _operands(theirs, wrong)
        if right and not is_alike:  # the lane's own store has gone astray, or is skipped
            stores = theirs.global_stores(wave, lane)
            roots += [value for step in stores for value in theirs.address(step, 0, lane)]
        self.their_slice.extend(roots)
        self._our_slice.extend(_operands(ours, right))
        sides = (self._our_slice, ours, right), (self.their_slice, theirs, wrong)
        for part, traced, store in sides:
            end = store.step if store and is_alike else len(traced.steps)
            part.extend(traced.decisions(wave, lane, end))

    def _guesses(self, repairs: Repairs) -> Iterator[Repair]:
        for _, repair in sorted(self._ranked_guesses(), key=lambda each: each[0]):
            yield repair
            if repairs.is_in_loop(repair.value):
                yield repair._replace(is_repeated=True)

    def _ranked_guesses(self) -> Iterator[tuple[int, Repair]]:
        """Pair each suspect value with each that the second kernel may lack. Low is likely."""
        ours, theirs = self.ours, self.theirs
        ranks = _ranks(self.their_slice, theirs)
        suspects = {value: rank for value, rank in ranks.items() if rank < _SURELY_RIGHT}
        for value, rank in ranks.items():  # a move may have taken the wrong register
            for copy in () if value.is_mask else sorted(theirs.copies.get(value, ())):
                suspects.setdefault(copy, min(rank, 1) + 1)
        rights = [
            (right, rank, ours.wave(right.step), ours.line(right), ours.row(right).tolist())
            for right, rank in _likeliest(_ranks(self._our_slice, ours))
        ]
        actives = {right: ours.active(right.step).tolist() for right, *_ in rights}
        for value, rank in _likeliest(suspects):
            line, wave = theirs.line(value), theirs.wave(value.step)
            own = int(theirs.row(value)[value.lane])
            if value.is_mask:
                yield 1, Repair(value, None)
            for right, its_rank, its_wave, its_line, row in rights:
                if its_wave != wave or right.is_mask != value.is_mask:
                    continue
                cost = rank + its_rank + (0 if line and line == its_line else _OF_ANOTHER_LINE)
                if value.is_mask and SCC not in (right.register, value.register):
                    yield cost + 1, Repair(value, right, is_inverted=own == row[value.lane])
                elif not value.is_mask and actives[right][value.lane] and own != row[value.lane]:
                    yield cost, Repair(value, right)


def _operands(traced: Traced, store: Stored | None) -> list[TracedValue]:
    if not store:
        return []
    return traced.stored(store) + traced.address(store.step, store.offset // 4, store.lane)


def _ranks(part: Slice, traced: Traced) -> dict[TracedValue, int]:
    """Rank the values that instructions put in registers by how well the other side knows them."""
    ranks = {}
    for value, user in part.user.items():
        if _is_repairable(value, traced.site(value.step)):
            likeness = min(part.match(value).likeness, Likeness.CHANCE)
            is_stored = user is None and not value.is_mask
            ranks[value] = 0 if is_stored else _SURELY_RIGHT if part.is_right(value) else likeness
    return ranks


def _is_repairable(value: TracedValue, site: TracedSite) -> bool:
    register = value.register
    other_half = Register(register.file, register.index ^ 1)
    if value.is_mask and register != SCC and other_half not in site.results:
        return False  # it is only half of a mask
    falls_through = site.instruction is not None and site.instruction.flow is Flow.NEXT
    return falls_through and register.file != ADDRESS


def _likeliest(ranks: dict[TracedValue, int]) -> list[tuple[TracedValue, int]]:
    return sorted(ranks.items(), key=lambda each: each[1])[:_MOST_SUSPECTS]
