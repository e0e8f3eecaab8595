"""Finds the places at which a wave would get to something that is no instruction."""

from collections.abc import Iterator
from typing import NamedTuple

from gcnsim.analysis.flow import OFF_THE_END
from gcnsim.codeobject.names import short_name
from gcnsim.device.reports.places import Places
from gcnsim.isa import DecodeError, Flow
from gcnsim.lint.routes import Routes
from gcnsim.rules.explanations import Explanation, Mention


class Stray(NamedTuple):
    """An edge that leaves the code. It has no explanation if compilers write such edges."""

    source: int
    target: int
    blamed: int
    explanation: Explanation | None


def strays(routes: Routes, places: Places, entries: dict[int, str]) -> Iterator[Stray]:
    """Judge each edge that leads to no instruction, or on into another of the kernels' `entries`."""
    others = (routes.edges.keys() & entries.keys()) - {routes.entry}
    for target in sorted(routes.edges.keys() - routes.instructions.keys() | others):
        for source in dict.fromkeys(routes.predecessors[target]):
            if target not in others or not _is_jump(routes, source, target):
                yield _judged(routes, places, entries, source, target)
        if target == routes.entry:
            yield Stray(target, target, target, _undecodable(places, target))


def _judged(
    routes: Routes, places: Places, entries: dict[int, str], source: int, target: int
) -> Stray:
    instruction = routes.instructions[source]
    if target in routes.inside and target - 4 in routes.instructions:
        host = routes.site(target - 4)
        problem = f"which is in the middle of {host.instruction.mnemonic}"
        summary = f"{_going(routes, places, source, target)}, {problem}"
        return Stray(
            source, target, source, Explanation("branch-target", summary, [Mention("into", host)])
        )
    if target % 4 == 0 and target not in entries and places.images.fetch(target):
        return Stray(source, target, target, _undecodable(places, target))
    if target != OFF_THE_END and _is_jump(routes, source, target):
        problem = "which is misaligned" if target % 4 else "which is not code"
        summary = f"{_going(routes, places, source, target)}, {problem}"
        return Stray(source, target, source, Explanation("branch-target", summary))
    end = _after_padding(places, source + instruction.size) if target == OFF_THE_END else target
    last = _before_padding(routes, source)
    flow = routes.instructions[last].flow
    # A compiler leaves nothing where it knows that no wave goes: after a call of abort, for one.
    is_compilers = last in routes.calls or (target == OFF_THE_END and flow is not Flow.NEXT)
    if is_compilers or (end not in entries and places.images.fetch(end)):
        return Stray(source, target, last, None)
    beyond = (
        f"into the kernel {short_name(entries[end])}"
        if end in entries
        else "off the end of the code"
    )
    summary = f"after {routes.instructions[last].mnemonic} the wave runs {beyond}"
    return Stray(
        source,
        target,
        last,
        Explanation("branch-target", summary, fix="end it with s_endpgm, or a jump"),
    )


def _is_jump(routes: Routes, source: int, target: int) -> bool:
    return target != source + routes.instructions[source].size or (
        routes.instructions[source].flow in (Flow.JUMP, Flow.INDIRECT_JUMP)
    )


def _going(routes: Routes, places: Places, source: int, target: int) -> str:
    where = target - source + places.relative(source)
    return f"after {routes.instructions[source].mnemonic} the wave goes on at pc {where:#x}"


def _undecodable(places: Places, pc: int) -> Explanation | None:
    try:
        places.instruction(pc)
    except DecodeError as error:
        return Explanation("illegal-instruction", str(error))
    return None


def _before_padding(routes: Routes, pc: int) -> int:
    """Return the instruction that leads to a run of s_nop."""
    while routes.instructions[pc].semantic == "s_nop":
        if not (earlier := [each for each in routes.predecessors[pc] if each != pc]):
            break
        pc = earlier[0]
    return pc


def _after_padding(places: Places, pc: int) -> int:
    while places.text(pc).startswith("s_nop") if places.images.fetch(pc) else False:
        pc += 4
    return pc
