"""Builds a function's control-flow graph, by recursive descent from its entry."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from itertools import pairwise

from gcnsim.analysis import addresses
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import CALLS, Block, Function, Step
from gcnsim.analysis.registers import sgpr
from gcnsim.codeobject import CodeObject, Symbol
from gcnsim.codeobject.disassembly import code_in_gap
from gcnsim.isa import DecodeError, Flow, Instruction, Register, decode

ABORT = 2  # the s_trap that ends a dispatch; a debugger resumes after the others
RETURN_ADDRESS = sgpr(30, 2)


class CfgBuilder:
    """Builds one function. `symbols` has all functions by address, and `slots` is the GOT."""

    def __init__(
        self,
        code: CodeObject,
        entry: int,
        is_kernel: bool,
        symbols: Mapping[int, Symbol],
        slots: Mapping[int, int],
    ) -> None:
        self._code, self._entry, self._is_kernel = code, entry, is_kernel
        self._symbols, self._slots = symbols, slots
        self._steps: dict[int, Step] = {}
        self._leaders = {entry}

    def function(self, name: str, link: Register = RETURN_ADDRESS) -> Function:
        """Build the function. `link` is where its caller leaves the return address."""
        self._descend()
        steps = self._steps
        links = {RETURN_ADDRESS, link} if self._only_calls_write(link) else {RETURN_ADDRESS}
        for first, second in pairwise(sorted(steps)):
            if steps[first].end > second:
                raise Refusal(f"a branch lands inside {steps[first].instruction}", first)
        blocks, callees, computed, escaped = [], {}, set(), set()
        for pc in sorted(self._leaders & steps.keys(), key=lambda pc: (pc < self._entry, pc)):
            run = self._run_from(pc)
            found = addresses.trace(run, self._slots)
            blocks.append(block := self._close(run, found.targets))
            computed |= found.computed
            escaped |= found.escaped
            calls = [step for step in run if step.instruction.flow in CALLS]
            calls += run[-1:] if _ends_in_a_tail_call(block, found.targets, links) else ()
            for at, call, _ in calls:
                callees[at] = found.targets.get(at, call.branch_target(at))
        return Function(name, self._entry, blocks, callees, frozenset(computed), frozenset(escaped))

    def _only_calls_write(self, link: Register) -> bool:
        others = (step.instruction for step in self._steps.values())
        return link == RETURN_ADDRESS or all(
            each.flow in CALLS or each.writes.isdisjoint(link.dwords()) for each in others
        )

    def _descend(self) -> None:
        """Find every reachable instruction, and the addresses at which blocks begin."""
        declared_end = self._declared_end()
        pending = [self._entry]
        while pending:
            pc = pending.pop()
            trail: list[Step] = []
            while pc not in self._steps and pc != declared_end:
                step = self._steps[pc] = self._fetch(pc)
                trail.append(step)
                if _ends_block(step.instruction):
                    is_indirect = step.instruction.flow is Flow.INDIRECT_JUMP
                    targets = addresses.trace(trail, self._slots).targets if is_indirect else {}
                    block = self._close(trail, targets)
                    successors = block.successors
                    is_jump = block.fallthrough is None
                    if is_jump and block.target == declared_end and declared_end in self._symbols:
                        declared_end = None  # a kernel goes on in the function that follows it
                    self._leaders.update(successors)
                    pending += successors
                    break
                pc = step.end

    def _declared_end(self) -> int | None:
        """Return the function's end, unless code of no symbol follows it, as a trampoline may."""
        symbol, code = self._symbols.get(self._entry), self._code
        if not symbol or not symbol.size:
            return None
        end = symbol.address + symbol.size
        with suppress(StopIteration, Refusal):  # only padding follows, or data does
            self._fetch(next(code_in_gap(code, code.gap_at(end))).start)
            return None
        return end

    def _fetch(self, pc: int) -> Step:
        for segment in self._code.segments:
            if segment.executable and segment.address <= pc < segment.end and pc % 4 == 0:
                try:
                    found = decode(segment.data, pc - segment.address, self._code.target.processor)
                except DecodeError as error:
                    raise Refusal(f"reachable code does not decode: {error}", pc) from None
                return Step(pc, found, self._entry)
        raise Refusal("control reaches an address that holds no instruction", pc)

    def _run_from(self, pc: int) -> list[Step]:
        run = [step := self._steps[pc]]
        while not _ends_block(step.instruction):
            if (pc := step.end) in self._leaders or pc not in self._steps:
                break
            run.append(step := self._steps[pc])
        return run

    def _close(self, steps: Sequence[Step], targets: Mapping[int, int]) -> Block:
        pc, last, _ = steps[-1]
        if not _ends_block(last):
            return Block(steps, None, steps[-1].end)
        match last.flow:
            case Flow.BRANCH:
                return Block(steps, last.branch_target(pc), steps[-1].end)
            case Flow.INDIRECT_JUMP if self._is_kernel and pc not in targets:
                raise Refusal(f"the target of {last} cannot be proved", pc)
            case Flow.JUMP | Flow.INDIRECT_JUMP:
                target = targets.get(pc, last.branch_target(pc))
                is_loop = target == self._entry and last.flow is Flow.JUMP
                if self._is_kernel or target not in self._symbols or is_loop:
                    return Block(steps, target, None)
            case Flow.IRREGULAR:
                raise Refusal(f"{last.mnemonic} goes to an address that no operand gives", pc)
        return Block(steps, None, None)


def _ends_block(instruction: Instruction) -> bool:
    flow = instruction.flow
    if flow is Flow.TRAP:
        return instruction.simm16 == ABORT
    return flow is not Flow.NEXT and flow not in CALLS


def _ends_in_a_tail_call(block: Block, targets: Mapping[int, int], links: Set[Register]) -> bool:
    """A return through other registers than `links` also counts as a tail call."""
    pc, jump, _ = block.steps[-1]
    leaves = jump.flow in (Flow.JUMP, Flow.INDIRECT_JUMP) and block.target is None
    return leaves and (pc in targets or jump.operands.get("src0") not in links)
