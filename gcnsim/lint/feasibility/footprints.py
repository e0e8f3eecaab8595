"""Finds the bytes of LDS that each wave touches, where work-item ids alone make an address."""

import itertools
from collections.abc import Hashable, Iterator
from functools import cache

from gcnsim.isa import Register
from gcnsim.isa.registers import ID_BITS, LANES
from gcnsim.lint.feasibility.approaches import Approaches
from gcnsim.lint.feasibility.paths import ENTRY_EXEC, WORK_ITEM_IDS, SymbolicWave, of_first_lane
from gcnsim.lint.feasibility.terms import DWORD, QWORD, Model, Term, Value, evaluate
from gcnsim.lint.routes import Routes

Footprint = dict[int, int]  # a mask of waves, by byte


class Footprints:
    """The footprints of one kernel's plain LDS accesses, in a workgroup of a given size."""

    def __init__(self, routes: Routes, approaches: Approaches, size: tuple[int, ...]) -> None:
        self._routes, self._approaches, self._size = routes, approaches, size
        self._addresses: dict[Hashable, set[tuple[int, int]]] = {}
        self.of = cache(self._footprint)
        self.clash = cache(self._clash)

    def _clash(self, first: int, second: int) -> tuple[int, int] | None:
        """Return a byte that two waves touch, one in each access, and the first access's wave."""
        ours, theirs = self.of(first), self.of(second)
        for byte in sorted(ours.keys() & theirs.keys()):
            for wave in range(ours[byte].bit_length()):
                if ours[byte] >> wave & 1 and theirs[byte] & ~(1 << wave):
                    return byte, wave
        return None

    def _footprint(self, pc: int) -> Footprint:
        """Return what an access is known to touch, which is nothing if its address is unknown."""
        instruction, found = self._routes.instructions[pc], Footprint()
        access, modifiers = instruction.access, instruction.modifiers
        base, wave = instruction.operands.get("addr"), self._approaches.before(pc)
        if not wave or not access or not isinstance(base, Register):
            return found
        offsets = [modifiers.get("offset", 0)]
        if access.addresses == 2:
            offsets = [modifiers[name] * access.stride for name in ("offset0", "offset1")]
        for (number, address), offset in itertools.product(self._by_wave(wave, base), offsets):
            start = address + offset & DWORD
            for byte in range(start, start + access.size):
                found[byte] = found.get(byte, 0) | 1 << number
        return found

    def _by_wave(self, wave: SymbolicWave, base: Register) -> set[tuple[int, int]]:
        """Return each address that an active work-item has in a register, with its wave."""
        address, masks = wave.in_each_lane(base)
        terms, model = wave.conditions
        if address is None:
            return set()
        if (key := (address, masks, terms)) not in self._addresses:
            self._addresses[key] = {
                (item // LANES, evaluate(address, values))
                for item, values in self._work_items(address, model)
                if all(evaluate(each, values) >> item % LANES & 1 for each in masks)
                and all(evaluate(each, values) for each in terms)
            }
        return self._addresses[key]

    def _work_items(self, address: Value, model: Model) -> Iterator[tuple[int, dict[Term, int]]]:
        """Yield each work-item's number, and the values from which its terms follow."""
        uniform: dict[Term, int] = {}
        for item, ids in enumerate(itertools.product(*map(range, reversed(self._size)))):
            values = {**model, ENTRY_EXEC: QWORD}
            given = ids[::-1]
            if self._routes.grant.processor.packs_workitem_ids:
                given = (sum(each << ID_BITS * axis for axis, each in enumerate(given)),)
            values |= {k: n << 32 | n for k, n in zip(WORK_ITEM_IDS, given, strict=False)}
            if item % LANES == 0:
                evaluate(address, values)
                uniform = {k: n for k, n in values.items() if k.compute is of_first_lane}
            yield item, values | uniform
