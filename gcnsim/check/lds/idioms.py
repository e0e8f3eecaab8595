"""Recognises loads that were atomic in the source, from the code around them."""

import contextlib
import functools

from gcnsim import isa
from gcnsim.check.context import CheckContext
from gcnsim.check.log import Site
from gcnsim.isa import Instruction, Unit

_REACH = 40  # instructions


class Idioms:
    """Finds waiting loops and compare-and-swap loops, in which an atomic load looks plain."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._decode = functools.cache(
            lambda pc: isa.decode(context.fetch(pc), target=context.config.processor.name)
        )

    def is_poll(self, load: Site) -> bool:
        """Say whether a short loop only repeats this load, which may be the loop's first trip."""
        load = self._in_the_original(load)
        ahead = self._straight_from(load.pc)
        for pc, branch in ahead:
            target = branch.branch_target(pc)
            if target is None or target > pc:
                continue
            loop = self._straight_from(target)
            if (pc, branch) not in loop:
                return False
            passed = [each for at, each in {*loop, *ahead} if min(target, load.pc) <= at <= pc]
            address = {register for register in load.instruction.reads if register.file == "v"}
            accesses = [each for each in passed if each.unit in Unit.MEMORY]
            repeats = any(each in accesses for at, each in loop if at <= pc)
            waits = all(_same_place(each, load.instruction) for each in accesses)
            return repeats and waits and all(address.isdisjoint(each.writes) for each in passed)
        return False

    def precedes_swap(self, load: Site) -> bool:
        """Say whether a compare-and-swap soon follows, which would notice a stale value."""
        load = self._in_the_original(load)
        ahead = self._straight_from(load.pc)
        targets = (instruction.branch_target(pc) for pc, instruction in ahead)
        loops = (self._straight_from(pc) for pc in targets if pc is not None and pc <= load.pc)
        swap = "lds" if load.instruction.unit is Unit.LDS else "flat", "cmpst"
        accesses = (each.access for run in (ahead, *loops) for _, each in run if each.access)
        return any((access.space, access.operation) == swap for access in accesses)

    def _in_the_original(self, load: Site) -> Site:
        """Return the load's site before instrumentation, as inserted code would hide the idiom."""
        return Site(self._context.original_pc(load.pc), load.instruction)

    def _straight_from(self, pc: int) -> list[Site]:
        """Decode the instructions from `pc` up to the next barrier or end."""
        sites: list[Site] = []
        with contextlib.suppress(isa.DecodeError):
            while len(sites) < _REACH:
                instruction = self._decode(pc)
                if instruction.semantic in ("s_barrier", "s_endpgm"):
                    break
                sites.append(Site(pc, instruction))
                pc += instruction.size
        return sites


def _same_place(first: Instruction, second: Instruction) -> bool:
    same_load = (first.semantic, first.modifiers) == (second.semantic, second.modifiers)
    return same_load and first.sources == second.sources
