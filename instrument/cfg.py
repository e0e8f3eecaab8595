"""A kernel's control-flow graph, by recursive descent from its entry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.isa import Constant, DecodeError, Flow, Instruction, Operand, Register, decode
from instrument.errors import Refusal

ABORT = 2  # the s_trap that ends a dispatch; a debugger resumes after the others
CALLS = (Flow.CALL, Flow.INDIRECT_CALL)

_LONG_BRANCH_SIGNS: dict[tuple[str, ...], int] = {
    ("s_getpc_b64", "s_add_u32", "s_addc_u32", "s_setpc_b64"): 1,
    ("s_getpc_b64", "s_sub_u32", "s_subb_u32", "s_setpc_b64"): -1,
}


class Step(NamedTuple):
    pc: int
    instruction: Instruction

    @property
    def end(self) -> int:
        return self.pc + self.instruction.size


@dataclass(frozen=True)
class Block:
    """Instructions that are entered only at the first. A call does not end a block."""

    steps: Sequence[Step]
    target: int | None  # where the last instruction branches to
    fallthrough: int | None

    @property
    def pc(self) -> int:
        return self.steps[0].pc

    @property
    def successors(self) -> list[int]:
        return [pc for pc in (self.target, self.fallthrough) if pc is not None]


@dataclass(frozen=True)
class Graph:
    kernel: KernelInfo
    blocks: Mapping[int, Block]
    """By address, from the entry on. Compilers let a path that cannot be taken run off the end
    of the kernel, so that address may be a successor without being a block.
    """

    def steps(self) -> Iterator[Step]:
        for block in self.blocks.values():
            yield from block.steps

    def calls(self) -> list[Step]:
        return [step for step in self.steps() if step.instruction.flow in CALLS]


def build_graph(code: CodeObject, kernel: KernelInfo) -> Graph:
    steps, leaders = _descend(code, kernel)
    for first, second in pairwise(sorted(steps)):
        if steps[first].end > second:
            raise Refusal(f"a branch lands inside {steps[first].instruction}", first)
    in_order = sorted(leaders & steps.keys(), key=lambda pc: (pc < kernel.entry, pc))
    graph = Graph(kernel, {pc: _block(pc, steps, leaders) for pc in in_order})
    for pc, call in graph.calls():
        if call.branch_target(pc) in steps:
            raise Refusal(f"{call.mnemonic} calls code that the kernel also runs directly", pc)
    return graph


def _descend(code: CodeObject, kernel: KernelInfo) -> tuple[dict[int, Step], set[int]]:
    """Every reachable instruction, and the addresses at which blocks begin."""
    symbol = code.symbols.get(kernel.name)
    declared_end = symbol.address + symbol.size if symbol and symbol.size else None
    steps: dict[int, Step] = {}
    leaders = {kernel.entry}
    pending = [kernel.entry]
    while pending:
        pc = pending.pop()
        trail: list[Step] = []
        while pc not in steps and pc != declared_end:
            step = steps[pc] = _fetch(code, pc)
            trail.append(step)
            if _ends_block(step.instruction):
                successors = _close(trail).successors
                leaders.update(successors)
                pending += successors
                break
            pc = step.end
    return steps, leaders


def _fetch(code: CodeObject, pc: int) -> Step:
    for segment in code.segments:
        if segment.executable and segment.address <= pc < segment.end and pc % 4 == 0:
            try:
                return Step(pc, decode(segment.data, pc - segment.address, code.target.processor))
            except DecodeError as error:
                raise Refusal(f"reachable code does not decode: {error}", pc) from None
    raise Refusal("control reaches an address that holds no instruction", pc)


def _block(pc: int, steps: Mapping[int, Step], leaders: set[int]) -> Block:
    run = [steps[pc]]
    while not _ends_block(run[-1].instruction):
        pc = run[-1].end
        if pc in leaders or pc not in steps:
            break
        run.append(steps[pc])
    return _close(run)


def _ends_block(instruction: Instruction) -> bool:
    flow = instruction.flow
    if flow is Flow.TRAP:
        return instruction.operands["simm16"] == ABORT
    return flow is not Flow.NEXT and flow not in CALLS


def _close(steps: Sequence[Step]) -> Block:
    pc, last = steps[-1]
    if not _ends_block(last):
        return Block(steps, None, steps[-1].end)
    match last.flow:
        case Flow.BRANCH:
            return Block(steps, last.branch_target(pc), steps[-1].end)
        case Flow.JUMP:
            return Block(steps, last.branch_target(pc), None)
        case Flow.INDIRECT_JUMP:
            return Block(steps, _long_branch_target(steps[-4:]), None)
        case Flow.IRREGULAR:
            raise Refusal(f"{last.mnemonic} goes to an address that no operand gives", pc)
    return Block(steps, None, None)


def _long_branch_target(steps: Sequence[Step]) -> int:
    """Where LLVM's long branch goes: it adds a constant to the pc, and jumps to the sum."""
    if sign := _LONG_BRANCH_SIGNS.get(tuple(step.instruction.mnemonic for step in steps)):
        get_pc, add_low, add_high, jump = (step.instruction for step in steps)
        pair = jump.operands["src0"]
        if isinstance(pair, Register) and get_pc.operands["sdst"] == pair:
            low, high = map(_constant_step, (add_low, add_high), pair.dwords())
            if low is not None and high is not None:
                return (steps[0].end + sign * (high << 32 | low)) % (1 << 64)
    raise Refusal(f"the target of {steps[-1].instruction} cannot be proved", steps[-1].pc)


def _constant_step(instruction: Instruction, register: Operand) -> int | None:
    """The constant by which an instruction changes `register` in place, if it does."""
    operands = instruction.operands
    amount = operands["src1"]
    in_place = operands["sdst"] == operands["src0"] == register
    return amount.bits if in_place and isinstance(amount, Constant) else None
