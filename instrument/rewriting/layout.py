"""Lays out a copy of a kernel and its callees with snippets in it, and recomputes every branch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from gcnsim import isa
from gcnsim.analysis.graph import CALLS, Block, Function, Point, Step, When
from gcnsim.analysis.registers import register_operand
from gcnsim.isa import Flow
from instrument.assembly import CodeLabel, Listing, skipping
from instrument.rewriting import jumps
from instrument.rewriting.counters import Counter
from instrument.rewriting.invocations import Invocation
from instrument.rewriting.new_code import Branch, Fragment, NewCode, branch_by
from instrument.rewriting.sites import KernelSetting, PatchSite

_REACH = range(-0x20000, 0x20000)  # of a branch, in bytes from the instruction after it
_JUMP = isa.build("s_branch", 0)
_AT_STEPS = (When.BEFORE, When.EXIT, When.AFTER)

Insertion = Counter | Invocation
_Part = Fragment | Branch | CodeLabel
_Landings = dict[CodeLabel, list[_Part]]  # what goes before a label, for far jumps to arrive at


class CodeLayout:
    """Lays out the new code of one kernel."""

    def __init__(self, setting: KernelSetting, insertions: Mapping[Point, list[Insertion]]) -> None:
        self._setting, self._insertions = setting, insertions
        self._steps_with_points = {point.pc for point in insertions if point.when in _AT_STEPS}

    def lay_out(self, prologue: Listing) -> NewCode:
        functions = self._setting.graph.functions
        parts: list[_Part] = [jumps.START, Fragment(self._setting.graph.root.pc, 0, prologue)]
        for function in functions.values():
            parts += self._function(function)
        parts, labels = self._relaxed([*parts, jumps.END])
        callees = [labels[jumps.function_entry(function)] for function in functions][1:]
        extents = map(range, [0, *callees], [*callees, labels[jumps.END]])
        fragments = [part for part in parts if not isinstance(part, CodeLabel) and part.size]
        return NewCode(fragments, labels, dict(zip(functions, extents, strict=True)))

    def _site(self, function: int, pc: int) -> PatchSite:
        return PatchSite(pc, self._setting.liveness.before(function, pc), self._setting)

    def _inserted(self, point: Point) -> list[Fragment]:
        return [
            Fragment(point.following, 0, each.listing(self._site(point.function, point.following)))
            for each in self._insertions.get(point, ())
        ]

    def _function(self, function: Function) -> Iterator[_Part]:
        yield jumps.function_entry(function.pc)
        yield from self._inserted(function.entry)
        starts = [block.pc for block in function.blocks]
        off_the_end = {pc for block in function.blocks for pc in block.successors} - {*starts}
        detours: list[_Part] = []
        for block, follower in zip(function.blocks, [*starts[1:], None], strict=True):
            yield from self._block(function, block, detours)
            if (following := block.fallthrough) is not None:
                yield from self._inserted(block.edges[-1].point)
                if following != follower:
                    yield Branch(following, 0, _JUMP, CodeLabel(function.pc, following))
        for pc in sorted(off_the_end):
            yield from (CodeLabel(function.pc, pc), Fragment(pc, 0, jumps.abort()))
        yield from detours

    def _block(self, function: Function, block: Block, detours: list[_Part]) -> Iterator[_Part]:
        yield CodeLabel(function.pc, block.pc)
        yield from self._inserted(block.entry)
        copied: list[Step] = []
        for step in block.steps:
            has_points = step.pc in self._steps_with_points
            if has_points:
                yield from _copy_all(copied)
                yield from (*self._inserted(step.before), *self._inserted(step.exit))
            if replacement := self._replacement(function, block, step, detours):
                yield from (*_copy_all(copied), replacement)
            else:
                copied.append(step)
            if has_points:
                yield from (*_copy_all(copied), *self._inserted(step.after))
        yield from _copy_all(copied)

    def _replacement(
        self, function: Function, block: Block, step: Step, detours: list[_Part]
    ) -> Fragment | Branch | None:
        pc, instruction, _ = step
        is_last = step is block.steps[-1]
        if pc in function.callees:
            return self._call(step, function.callees[pc])
        if is_last and block.target is not None:
            target = CodeLabel(function.pc, block.target)
            if on_the_edge := self._inserted(block.edges[0].point):
                onwards = Branch(block.target, 0, _JUMP, target)
                detours += [target := target._replace(purpose=("from", pc)), *on_the_edge, onwards]
            branch = instruction if instruction.flow is Flow.BRANCH else _JUMP
            return Branch(pc, instruction.size, branch, target)
        if is_last and block.fallthrough is None and instruction.flow is Flow.TRAP:
            return Fragment(pc, instruction.size, jumps.abort())
        if instruction.semantic == "s_getpc_b64":
            pair = register_operand(instruction, "sdst")
            return Fragment(pc, 4, jumps.original_pc(self._site(function.pc, pc), pair))
        return None

    def _call(self, step: Step, callee: int | None) -> Fragment | Branch:
        pc, instruction, function = step
        link = register_operand(instruction, "sdst") if instruction.flow in CALLS else None
        if callee is not None:
            direct = isa.build("s_call_b64", link, 0) if link else _JUMP
            return Branch(pc, instruction.size, direct, jumps.function_entry(callee))
        site, pointer = self._site(function, pc), register_operand(instruction, "src0")
        return Fragment(pc, instruction.size, jumps.through_pointer(site, pointer, link))

    def _relaxed(self, parts: list[_Part]) -> tuple[list[_Part], dict[CodeLabel, int]]:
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

    def _lengthened(self, branch: _Part, landings: _Landings, key: object) -> Fragment:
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
            listing = [branch_by(instruction, 8), *skipping("s_branch", listing)]
        return Fragment(branch.old_address, branch.old_size, listing)


def _with_landings(part: _Part, landings: _Landings) -> list[_Part]:
    return [*landings.get(part, ()), part] if isinstance(part, CodeLabel) else [part]


def _copy_all(steps: list[Step]) -> Iterator[Fragment]:
    """Encode the steps as one fragment, and empty the list."""
    if steps:
        code = b"".join(isa.encode(step.instruction) for step in steps)
        yield Fragment(steps[0].pc, len(code), [code])
        steps.clear()
