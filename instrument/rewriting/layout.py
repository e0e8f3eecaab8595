"""Lays out a copy of a kernel and its callees with snippets in it, and recomputes every branch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any

from gcnsim import isa
from gcnsim.analysis.graph import CALLS, Block, Function, Point, Step, When
from gcnsim.analysis.liveness import Place
from gcnsim.analysis.registers import register_operand
from gcnsim.isa import Flow
from instrument.assembler import has_op
from instrument.assembly import CodeLabel, Listing, Skip
from instrument.rewriting import jumps
from instrument.rewriting.new_code import (
    Branch,
    CopiedRow,
    Fragment,
    NewCode,
    Part,
    Removal,
    branch_by,
)
from instrument.rewriting.padding.padder import Padder
from instrument.rewriting.sites import KernelSetting, PatchSite
from instrument.rewriting.trampolines import Insertion, in_trampolines
from instrument.snippets.bodies import Body

_REACH = range(-0x20000, 0x20000)  # of a branch, in bytes from the instruction after it
_JUMP = isa.build("s_branch", 0)
_AT_STEPS = (When.BEFORE, When.EXIT, When.AFTER)

_Item = Part | Removal | Step | Point  # a step is copied, and a point gets its insertions
_Landings = dict[CodeLabel, list[Part]]  # what goes before a label, for far jumps to arrive at


class CodeLayout:
    """Lays out the new code of one kernel."""

    def __init__(
        self,
        setting: KernelSetting,
        insertions: Mapping[Point, Sequence[Insertion]],
        replacements: Mapping[Place, Body],
    ) -> None:
        self._setting, self._insertions, self._replacements = setting, insertions, replacements
        self._steps_with_points = {point.pc for point in insertions if point.when in _AT_STEPS}

    def lay_out(self, prologue: Listing) -> NewCode:
        functions = self._setting.graph.functions
        items: list[_Item] = [jumps.START, Fragment(self._setting.graph.root.pc, 0, prologue)]
        for function in functions.values():
            items += self._function(function)
        padded = Padder(self._setting).padded([*self._joined([*items, jumps.END])])
        parts, labels = self._relaxed(padded)
        callees = [labels[jumps.function_entry(function)] for function in functions][1:]
        extents = map(range, [0, *callees], [*callees, labels[jumps.END]])
        fragments = [p for p in parts if not isinstance(p, CodeLabel) and (p.size or p.old_size)]
        return NewCode(fragments, labels, dict(zip(functions, extents, strict=True)))

    def _site(self, function: int, pc: int) -> PatchSite:
        return PatchSite(pc, self._setting.liveness.before(function, pc), self._setting)

    def _used(self, *points: Point) -> list[Point]:
        return [point for point in points if self._insertions.get(point)]

    def _joined(self, items: Iterable[_Item]) -> Iterator[Part | CopiedRow | Removal]:
        """Join steps in a row, and points with no instruction between them, which are one site."""
        for kind, group in groupby(items, type):
            row: list[Any] = [*group]
            if kind is Step:
                yield CopiedRow(row)
            elif kind is Point:
                site = self._site(row[0].function, row[0].following)
                insertions = [each for point in row for each in self._insertions[point]]
                yield Fragment(site.pc, 0, in_trampolines(site, insertions))
            else:
                yield from row

    def _function(self, function: Function) -> Iterator[_Item]:
        yield jumps.function_entry(function.pc)
        yield from self._used(function.entry)
        starts = [block.pc for block in function.blocks]
        off_the_end = {pc for block in function.blocks for pc in block.successors} - {*starts}
        detours: list[_Item] = []
        for block, follower in zip(function.blocks, [*starts[1:], None], strict=True):
            yield from self._block(function, block, detours)
            if (following := block.fallthrough) is not None:
                yield from self._used(block.edges[-1].point)
                if following != follower:
                    yield Branch(following, 0, _JUMP, CodeLabel(function.pc, following))
        for pc in sorted(off_the_end):
            yield from (CodeLabel(function.pc, pc), Fragment(pc, 0, jumps.abort()))
        yield from detours

    def _block(self, function: Function, block: Block, detours: list[_Item]) -> Iterator[_Item]:
        yield CodeLabel(function.pc, block.pc)
        yield from self._used(block.entry)
        for step in block.steps:
            has_points = step.pc in self._steps_with_points
            if has_points:
                yield from self._used(step.before, step.exit)
            if body := self._replacements.get((function.pc, step.pc)):
                yield from (Removal(step, body.certain), Fragment(step.pc, 0, body.listing))
            else:
                yield self._relocated(function, block, step, detours)
            if has_points:
                yield from self._used(step.after)

    def _relocated(
        self, function: Function, block: Block, step: Step, detours: list[_Item]
    ) -> Fragment | Branch | Step:
        pc, instruction, _ = step
        is_last = step is block.steps[-1]
        if pc in function.callees:
            return self._call(step, function.callees[pc])
        if is_last and block.target is not None:
            target = CodeLabel(function.pc, block.target)
            if on_the_edge := self._used(block.edges[0].point):
                onwards = Branch(block.target, 0, _JUMP, target)
                detours += [target := target._replace(purpose=("from", pc)), *on_the_edge, onwards]
            branch = instruction if instruction.flow is Flow.BRANCH else _JUMP
            return Branch(pc, instruction.size, branch, target)
        if is_last and block.fallthrough is None and instruction.flow is Flow.TRAP:
            return Fragment(pc, instruction.size, jumps.abort())
        if instruction.semantic == "s_getpc_b64":
            pair = register_operand(instruction, "sdst")
            return Fragment(pc, 4, jumps.original_pc(self._site(function.pc, pc), pair))
        return step

    def _call(self, step: Step, callee: int | None) -> Fragment | Branch:
        pc, instruction, function = step
        link = register_operand(instruction, "sdst") if instruction.flow in CALLS else None
        if callee is not None and link and not has_op("s_call_b64"):
            entry, site = jumps.function_entry(callee), self._site(callee, callee)
            return Fragment(pc, instruction.size, jumps.far_call(site, entry, link))
        if callee is not None:
            direct = isa.build("s_call_b64", link, 0) if link else _JUMP
            return Branch(pc, instruction.size, direct, jumps.function_entry(callee))
        site, pointer = self._site(function, pc), register_operand(instruction, "src0")
        return Fragment(pc, instruction.size, jumps.through_pointer(site, pointer, link))

    def _relaxed(self, parts: list[Part]) -> tuple[list[Part], dict[CodeLabel, int]]:
        """Lengthen branches until all reach. Return the parts, and each label's offset."""
        while True:
            ends = [*accumulate(0 if isinstance(part, CodeLabel) else part.size for part in parts)]
            labels = {
                p: end for p, end in zip(parts, ends, strict=True) if isinstance(p, CodeLabel)
            }
            too_far = [
                index
                for index, part in enumerate(parts)
                if isinstance(part, Branch) and labels[part.target] - ends[index] not in _REACH
            ]
            if not too_far:
                return parts, labels
            landings: _Landings = defaultdict(list)
            for index in too_far:
                parts[index] = self._lengthened(parts[index], landings, (len(parts), index))
            parts = [each for part in parts for each in _with_landings(part, landings)]

    def _lengthened(self, branch: Part, landings: _Landings, key: object) -> Fragment:
        assert isinstance(branch, Branch)
        target, instruction = branch.target, branch.instruction
        site = self._site(target.function, target.pc)
        if instruction.flow is Flow.CALL:
            listing = jumps.far_call(site, target, register_operand(instruction, "sdst"))
            return Fragment(branch.old_address, branch.old_size, listing)
        landing = target._replace(purpose=("landing", key))
        listing, restore = jumps.far_jump(site, target, landing)
        if restore:
            onwards = Branch(target.pc, 0, _JUMP, target)
            landings[target] += onwards, landing, Fragment(target.pc, 0, restore)
        if instruction.flow is Flow.BRANCH:
            # Not every condition has an opposite, so the branch hops over a jump to what follows.
            listing = [branch_by(instruction, 8), Skip("s_branch", listing)]
        return Fragment(branch.old_address, branch.old_size, listing)


def _with_landings(part: Part, landings: _Landings) -> list[Part]:
    return [*landings.get(part, ()), part] if isinstance(part, CodeLabel) else [part]
