"""Finds the edges by which a wave would get to something that is no instruction of its kernel."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gcnsim.analysis.flow import OFF_THE_END
from gcnsim.codeobject.names import short_name
from gcnsim.device.reports.places import Places
from gcnsim.isa import DecodeError, Flow
from gcnsim.lint.routes import Routes
from gcnsim.rules.explanations import Explanation, Mention

_KIND = "branch-target"


class Stray(NamedTuple):
    """An edge that leaves the code, and the instruction to blame."""

    edge: tuple[int, int] | None  # None for the start of the kernel
    pc: int
    explanation: Explanation | None  # None if it may be one that no wave is meant to take


class Strays:
    """The stray edges of one kernel. `entries` has the name of every kernel, by its address."""

    def __init__(self, routes: Routes, places: Places, entries: Mapping[int, str]) -> None:
        self._routes, self._places, self._entries = routes, places, entries

    def __iter__(self) -> Iterator[Stray]:
        routes = self._routes
        if routes.entry not in routes.instructions:
            yield Stray(None, routes.entry, self._undecodable(routes.entry))
        others = {pc for pc in routes.edges if pc in self._entries} - {routes.entry}
        for target in sorted(routes.edges.keys() - routes.instructions.keys() | others):
            for source in dict.fromkeys(routes.predecessors[target]):
                if target not in others or not self._is_jump(source, target):
                    yield Stray((source, target), *self._judge(source, target))

    def _judge(self, source: int, target: int) -> tuple[int, Explanation | None]:
        routes, places = self._routes, self._places
        where = places.relative(source) + target - source
        going = f"after {routes.instructions[source].mnemonic} the wave goes on at pc {where:#x}"
        if target in routes.inside and target - 4 in routes.instructions:
            host = routes.site(target - 4)
            summary = f"{going}, which is in the middle of {host.instruction.mnemonic}"
            return source, Explanation(_KIND, summary, [Mention("into", host)])
        if target % 4 == 0 and target not in self._entries and places.images.fetch(target):
            return target, self._undecodable(target)
        if target != OFF_THE_END and self._is_jump(source, target):
            problem = "misaligned" if target % 4 else "not code"
            return source, Explanation(_KIND, f"{going}, which is {problem}")
        return self._running_off(source, target)

    def _running_off(self, source: int, target: int) -> tuple[int, Explanation | None]:
        routes, end = self._routes, target
        pc, last = routes.site(self._before_padding(source))
        # A compiler leaves nothing where it knows that no wave goes: after a call of abort, say.
        if pc in routes.calls or (target == OFF_THE_END and last.flow is not Flow.NEXT):
            return pc, None
        if target == OFF_THE_END:
            end = self._after_padding(source + routes.instructions[source].size)
        if end in self._entries:
            beyond = f"into the kernel {short_name(self._entries[end])}"
        elif self._places.images.fetch(end):  # another function, to which this may be a prologue
            return pc, None
        else:
            beyond = "off the end of the code"
        summary = f"after {last.mnemonic} the wave runs {beyond}"
        return pc, Explanation(_KIND, summary, fix="end it with s_endpgm, or with a jump")

    def _is_jump(self, source: int, target: int) -> bool:
        instruction = self._routes.instructions[source]
        is_next = target == source + instruction.size
        return not is_next or instruction.flow in (Flow.JUMP, Flow.INDIRECT_JUMP)

    def _undecodable(self, pc: int) -> Explanation | None:
        try:
            self._places.instruction(pc)
        except DecodeError as error:
            return Explanation("illegal-instruction", str(error))
        return None

    def _before_padding(self, pc: int) -> int:
        """Return the instruction from which a wave gets to a run of s_nop."""
        routes = self._routes
        while routes.instructions[pc].semantic == "s_nop" and routes.predecessors[pc]:
            pc = routes.predecessors[pc][0]
        return pc

    def _after_padding(self, pc: int) -> int:
        places = self._places
        while pc not in self._entries and places.images.fetch(pc):
            if self._undecodable(pc) or places.instruction(pc).semantic != "s_nop":
                break
            pc += 4
        return pc
