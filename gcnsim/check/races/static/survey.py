"""Analyses all the code that a kernel runs, and finds the arrays that it cannot write."""

import struct
from collections.abc import Mapping, Sequence
from functools import partial

from gcnsim import isa
from gcnsim.check.context import CheckContext, Origin
from gcnsim.check.races.static.dataflow import Dataflow
from gcnsim.check.races.static.idioms import Idioms, Protocol, may_reach
from gcnsim.check.races.static.sources import KERNARG, RUNTIME, VARIABLE, Sources
from gcnsim.engine.regions import Region
from gcnsim.engine.translate.program import Fetch
from gcnsim.isa import Instruction, Register

_INITIAL = {
    "kernarg_segment_ptr": (KERNARG, 2),
    "dispatch_ptr": (RUNTIME, 2),
    "private_segment_buffer": (RUNTIME, 4),
}


class Survey:
    """The idioms of a kernel, and of each function as waves come to it."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self.sources = context, Sources()
        self._idioms: dict[int, Idioms] = {}  # by each of its instructions
        kernel = self._analyse(context.entry, _initial(context.user_sgprs)).flow
        originals = ((pc, context.original_pc(pc)) for pc in kernel.instructions)
        entry = next((original for pc, original in originals if original != pc), context.entry)
        initial = _initial(context.original_user_sgprs)
        original = self._idioms.get(entry) or self._analyse(entry, initial)
        self._of_the_origin: dict[int, Idioms] = {}
        if (origin := context.origin) and entry == context.entry:
            self._analyse_origin(origin, origin.entry, _initial(origin.user_sgprs))
        self.protocols = original.protocols  # by `in_lds`
        if not original.flow.is_whole:
            self.protocols = dict.fromkeys((False, True), Protocol.FLAGS)
        for idioms in [*self._of_the_origin.values()][:1]:
            self.protocols = {k: max(v, idioms.protocols[k]) for k, v in self.protocols.items()}
        self._destinations = _arguments_stored_through(kernel) if kernel.is_whole else {()}

    def around(self, pc: int) -> Idioms:
        """Return the idioms of the code at `pc`. The first to be asked for must be its entry."""
        return self._idioms.get(pc) or self._analyse(pc)

    def original_of(self, pc: int) -> tuple[Idioms, int]:
        """Return an instruction's place before instrumentation, which would hide its idiom."""
        origin = self._context.origin if self._of_the_origin else None
        old = origin.pc_of(pc) if origin else None
        if origin and old is not None:
            idioms = self._of_the_origin.get(old) or self._analyse_origin(origin, old)
            if idioms.flow.instructions.get(old) == self._decode(self._context.fetch, pc):
                return idioms, old
        pc = self._context.original_pc(pc)
        return self.around(pc), pc

    def lies_between(self, first: int, second: int, barrier: int) -> bool:
        """Say whether a barrier may run between two instructions, in either order."""
        flow = self.around(first).flow
        if not {second, barrier} <= flow.instructions.keys():
            return True
        later, orders = {*flow.after(barrier)}, [(first, second), (second, first)]
        return any(barrier in flow.after(one) and other in later for one, other in orders)

    def unwritten(self, arrays: Sequence[Region], kernarg: bytes | bytearray) -> list[Region]:
        """Return the arrays to which no store's address leads back, or none if that is unclear."""
        written = list[Region]()
        for offsets in self._destinations:
            known = (offset for offset in offsets if 0 <= offset <= len(kernarg) - 8)
            pointers = [struct.unpack_from("<q", kernarg, offset)[0] for offset in known]
            reached = [a for a in arrays if any(a.start <= each <= a.end for each in pointers)]
            if not reached:
                return []
            written += reached
        return [a for a in arrays if not any(a.start < b.end and b.start < a.end for b in written)]

    def _analyse(self, entry: int, initial: dict[Register, int] | None = None) -> Idioms:
        flow = Dataflow(partial(self._decode, self._context.fetch), entry, self.sources, initial)
        idioms = Idioms(flow)
        self._idioms = dict.fromkeys([entry, *flow.instructions], idioms) | self._idioms
        return idioms

    def _analyse_origin(
        self, origin: Origin, entry: int, initial: dict[Register, int] | None = None
    ) -> Idioms:
        flow = Dataflow(partial(self._decode, origin.fetch), entry, self.sources, initial)
        found = dict.fromkeys([entry, *flow.instructions], idioms := Idioms(flow))
        self._of_the_origin = found | self._of_the_origin
        return idioms

    def _decode(self, fetch: Fetch, pc: int) -> Instruction:
        return isa.decode(fetch(pc), target=self._context.config.processor.name)


def _initial(user_sgprs: Mapping[str, int]) -> dict[Register, int]:
    """Return the taints with which a kernel starts."""
    return {
        register: taint
        for name, (taint, count) in _INITIAL.items()
        if name in user_sgprs
        for register in Register("s", user_sgprs[name], count).dwords()
    }


def _arguments_stored_through(flow: Dataflow) -> set[tuple[int, ...]]:
    """Return, for each store to an array, the offsets of the arguments in its address."""
    found, sources = set(), flow.sources
    for pc, taints in flow.accesses.items():
        instruction = flow.instructions[pc]
        stores = instruction.access and instruction.access.kind != "load"
        if stores and may_reach(instruction, lds=False) and not taints.is_private:
            found.add(taints.address & (sources.any_argument | VARIABLE))
    return {
        tuple(offset for offset, bit in sources.arguments.items() if taint & bit)
        for taint in found - {VARIABLE}
    }
