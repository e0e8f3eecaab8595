"""A map that is worked out from the two binaries, for a rewriter that leaves none."""

import copy
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from gcnsim.analysis.flow import path_to
from gcnsim.analysis.registers import sgpr
from gcnsim.api.module import Kernel
from gcnsim.codeobject.instrumentation import Span
from gcnsim.compare.maps.address_map import AddressMap, Change, Graphs, Route, does_the_job_of
from gcnsim.compare.maps.alignment import Alignment, align
from gcnsim.compare.maps.keys import key_of
from gcnsim.compare.verdict import Divergence
from gcnsim.isa import Constant, Flow, Instruction
from gcnsim.isa.processors import LANES

_SCRATCH_BASES = ("private_segment_buffer", "flat_scratch_init")


class InferredMap(AddressMap):
    """The map between `original` and `other`, which is loaded at the original's address."""

    def __init__(self, original: Kernel, other: Kernel, graphs: Graphs) -> None:
        super().__init__(original.image.base, graphs.ours.fetch)
        self._graphs, self._objects = graphs, other.module.images
        entries = self.base + original.info.entry, self.base + other.info.entry
        self.alignment = align(graphs, entries, self._holds, Alignment())
        self._keyless: dict[int, int] = {}  # like `alignment.copies`, for the other instructions
        self.scratch_shift = self._scratch_shift(original, other, entries[1])

    def span_of(self, pc: int, size: int) -> Span:
        old = self.alignment.copies.get(pc) or self._keyless.get(pc)
        return Span(pc, size, old, size) if old else Span(pc, size, pc, 0)

    def is_met(self, original_pc: int) -> bool:
        ours = self._graphs.ours
        is_keyless = original_pc in ours.instructions and key_of(ours, original_pc) is None
        without_copy = self.alignment.missing, self.alignment.unplaced
        return not is_keyless and not any(original_pc in each for each in without_copy)

    def expect(self, entry: int) -> None:
        """Note that the original has gone to a function that only a run could find."""
        self.alignment.unpaired.append(entry)

    def pair(self, entry: int) -> None:
        """Find the original of such a function of the second kernel. A probe has none."""
        if is_in_library := self._is_in_library(entry):
            self._pair_with_namesake(entry)
        before = self.alignment
        for old in dict.fromkeys(reversed(before.unpaired)):
            if is_in_library and not self._is_in_library(old):
                continue  # a probe has all the instructions of an empty function, but is no copy
            trial = Alignment(*map(copy.copy, vars(before).values()))
            align(self._graphs, (old, entry), self._holds, trial)
            missing = len(trial.missing | trial.lost) - len(before.missing | before.lost)
            if 3 * missing < len(trial.copies) - len(before.copies):
                # The original has been translated, and will wait at what is missing.
                trial.lost, trial.missing = (
                    trial.lost | trial.missing - before.missing,
                    before.missing,
                )
                self.alignment = trial
                if old != entry:
                    self.late_functions.append((old, entry))
                return

    def settle(self, culprit_pc: int | None) -> bool:
        """Take a culprit as the copy of an unplaced instruction, if it is one of its choices.

        Its result was used, so it is more likely the copy than inserted code that looks the same.
        """
        copy, alignment = self.base + (culprit_pc or 0), self.alignment
        for pc, choices in alignment.unplaced.items():
            if copy in choices and copy not in alignment.copies:
                alignment.copies[copy] = pc
                del alignment.unplaced[pc]
                self._keyless.clear()
                return True
        return False

    def may_mislead(self, parted: Divergence) -> bool:
        """Say whether a divergence could come of a wrong guess, and not of a wrong kernel."""
        alignment, theirs = self.alignment, self._graphs.theirs
        if parted.culprit_pc is None or parted.original_pc is None:
            return True
        expected = self.base + parted.original_pc
        copies = {pc for pc, old in alignment.copies.items() if old == expected}
        is_unsure = self.is_met(expected) and (not copies or copies & alignment.doubtful)
        # An address in other code or data may be right, although no table says so.
        return bool(is_unsure) or self.base + parted.culprit_pc in theirs.pc_relative

    def changes(self, graphs: Graphs, routes: Iterable[Route]) -> Iterator[Change]:
        """Match up the instructions without a key as well, so that they count as copies."""
        ours, theirs = graphs
        for route in routes:
            unused: defaultdict[Hashable, list[int]] = defaultdict(list)
            for at in route.theirs[:-1]:
                unused[_family(theirs.instructions[at])].append(at)
            for pc in reversed(route.ours[:-1]):
                if place := self._take_stand_in(pc, unused[_family(ours.instructions[pc])]):
                    self._keyless.setdefault(place, pc)
                elif pc in self.alignment.missing or not self._may_be_dropped(pc, route):
                    yield Change(pc, route.theirs[-1])

    def _take_stand_in(self, pc: int, places: list[int]) -> int | None:
        """Remove the last place that has the same instruction, or else one that does its job."""
        ours, theirs = self._graphs
        best = None
        for index in reversed(range(len(places))):
            if self._stands_for(places[index], pc):
                if theirs.instructions[places[index]] == ours.instructions[pc]:
                    return places.pop(index)
                best = index if best is None else best
        return None if best is None else places.pop(best)

    def _stands_for(self, at: int, pc: int) -> bool:
        ours, theirs = self._graphs
        old, new = ours.instructions[pc], theirs.instructions[at]
        if pc in ours.pc_relative:
            return (old.semantic, old.writes) == (new.semantic, new.writes)
        is_alike = ours.is_jump(pc) == theirs.is_jump(at) and does_the_job_of(new, old)
        return is_alike and pc not in self.alignment.missing

    def _may_be_dropped(self, pc: int, route: Route) -> bool:
        """Say so of all that has no key, except a wait for which no other does duty."""
        is_wait = self._graphs.ours.instructions[pc].semantic == "s_waitcnt"
        return not is_wait or any(self._stands_for(at, pc) for at in route.theirs[:-1])

    def _is_in_library(self, pc: int) -> bool:
        image = self._objects.holding(pc)
        return image is not None and image.base != self.base

    def _pair_with_namesake(self, entry: int) -> None:
        """Prepare for a library that both sides load, even if a probe is the first to call it."""
        if self._graphs.ours.fetch(entry):
            self._graphs.ours.explore(entry)
            self.expect(entry)

    def _holds(self, data: bytes) -> bool:
        return any(re.search(re.escape(data), each.code.data) for each in self._objects.loaded)

    def _scratch_shift(self, original: Kernel, other: Kernel, entry: int) -> int:
        """Return what a prologue adds to the base of the kernel's scratch, in bytes a lane."""
        old, new, theirs = original.info.descriptor, other.info.descriptor, self._graphs.theirs
        bases = [sgpr(old.user_sgprs[name]) for name in _SCRATCH_BASES if name in old.user_sgprs]
        parents: dict[int, int | None] = {}
        reached = theirs.walk([entry], parents=parents)
        first = next(filter(self.alignment.copies.__contains__, reached), entry)
        added = 0
        for instruction in map(theirs.instructions.__getitem__, path_to(first, parents)[:-1]):
            if bases and bases[0] in instruction.writes:
                match instruction.semantic, instruction.sources:
                    case "s_add_u32", (source, Constant(bits)) if source == bases[0]:
                        added += bits
                    case _:
                        added = 0
        return added // LANES if added <= LANES * (new.scratch_size - old.scratch_size) else 0


def _family(instruction: Instruction) -> Hashable:
    """Return what all that can stand for an instruction share, so that padding is not searched."""
    if instruction.semantic == "s_nop":
        return instruction.word
    return instruction.semantic if instruction.flow is Flow.NEXT else None
