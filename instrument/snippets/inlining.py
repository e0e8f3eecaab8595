"""Small probes, made ready to be copied to a site and run there on other registers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.cfg import RETURN_ADDRESS
from gcnsim.analysis.graph import Step
from gcnsim.analysis.registers import RegisterEffects, RegisterSet, register_operand, set_of
from gcnsim.codeobject import CodeObject
from gcnsim.isa import Constant, Flow, Instruction, Register, Trait, Unit
from instrument.assembly import DataLabel, Enclosed, Listing, Verbatim, load_address

MOST_INLINED = 64  # instructions

_RETURN = isa.build("s_setpc_b64", RETURN_ADDRESS)
_LOCAL = Flow.NEXT, Flow.BRANCH, Flow.JUMP
_PC_RELATIVE = ["s_getpc_b64", "s_add_u32", "s_addc_u32"]


class _AddressOf(NamedTuple):
    """The three instructions with which a probe finds a variable of its file."""

    pair: Register
    label: DataLabel


@dataclass(frozen=True, eq=False)
class InlineProbe:
    """A probe without its return. `inputs` are the registers that are live at its entry."""

    code: Sequence[Instruction | _AddressOf]
    inputs: RegisterSet
    is_compiled: bool

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [each for each in self.code if isinstance(each, Instruction)]

    @cached_property
    def effects(self) -> RegisterEffects:
        made = [each.pair for each in self.code if isinstance(each, _AddressOf)]
        addresses = RegisterEffects(0, set_of(*made, *[isa.SCC] * len(made)))
        return registers.combined([addresses, *map(registers.effects, self.instructions)])

    @cached_property
    def needs_a_lane(self) -> bool:
        """Whether it would do anything if it ran with no lane active."""
        return bool(self.effects.writes & registers.EXEC) or any(
            each.unit in (Unit.CONTROL, Unit.SMEM) and each.semantic not in ("s_nop", "s_waitcnt")
            for each in self.instructions
        )

    def tuples(self, places: Iterable[Register]) -> list[Register]:
        """List the rows of SGPRs and VGPRs that must each move as one, with `places` among them."""
        named = {each for one in self.instructions for each in _numbered(one).values()}
        named |= {each.pair for each in self.code if isinstance(each, _AddressOf)}
        rows: list[Register] = []
        for each in sorted({*named, *places}):
            last = rows[-1] if rows else None
            if last and last.file == each.file and each.index < last.index + last.count:
                count = max(last.count, each.index + each.count - last.index)
                rows[-1] = Register(last.file, last.index, count)
            else:
                rows.append(each)
        return sorted(rows, key=lambda row: -row.count)

    def listing(self, moved: Callable[[Register], Register]) -> Listing:
        listing: Listing = []
        renamed = []
        for each in self.code:
            if isinstance(each, _AddressOf):
                listing += load_address(moved(each.pair), each.label)
            else:
                operands = tuple((role, moved(old)) for role, old in _numbered(each).items())
                renamed.append(_renamed(each, operands))
                listing.append(isa.encode(renamed[-1]))
        if any(each.flow is not Flow.NEXT for each in renamed):
            made = [moved(each.pair) for each in self.code if isinstance(each, _AddressOf)]
            return [Enclosed(listing, renamed, set_of(*made) | self.effects.writes & registers.SCC)]
        return listing if self.is_compiled else [Verbatim(b"".join(map(isa.encode, renamed)))]


def inlined(
    graph: CallGraph, library: CodeObject, inputs: RegisterSet, is_compiled: bool
) -> InlineProbe | None:
    """Prepare a probe for inlining, if it is small and all lies before its one return."""
    *steps, last = graph.root.steps
    ends = [graph.root.pc, *(step.end for step in steps)]
    if (
        len(steps) > MOST_INLINED
        or last.instruction != _RETURN
        or [step.pc for step in (*steps, last)] != ends
        or not all(_can_move(step.instruction) for step in steps)
    ):
        return None
    steps = _without_the_conventions_waits(steps) if is_compiled else steps
    code: list[Instruction | _AddressOf] = []
    while steps:
        if steps[0].instruction.semantic != _PC_RELATIVE[0]:
            code.append(steps.pop(0).instruction)
        elif is_compiled and (address := _address_of(steps[:3], library)):
            code.append(address)
            del steps[:3]
        else:
            return None
    return InlineProbe(code, inputs & ~set_of(RETURN_ADDRESS), is_compiled)


def _can_move(instruction: Instruction) -> bool:
    is_fixed = instruction.indexed or Trait.GPR_INDEX in instruction.traits
    fixed = registers.AGPRS | set_of(RETURN_ADDRESS)
    return instruction.flow in _LOCAL and not (
        is_fixed or registers.effects(instruction).named & fixed
    )


def _without_the_conventions_waits(steps: list[Step]) -> list[Step]:
    """Drop the waits with which a compiled function begins and ends.

    The first stays in a probe that writes to memory, since it may double as a release fence.
    """
    instructions = [step.instruction for step in steps]
    targets = {step.instruction.branch_target(step.pc) for step in steps}
    stores = {each.unit for each in instructions if each.access and each.access.kind != "load"}
    signals = any(each.semantic in ("s_barrier", "s_sendmsg") for each in instructions)

    def is_wait(index: int) -> bool:
        return bool(steps) and steps[index].instruction.semantic == "s_waitcnt"

    if is_wait(-1) and steps[-1].end not in targets and not stores & {Unit.SMEM, Unit.LDS}:
        steps = steps[:-1]
    if is_wait(0) and steps[0].pc not in targets and not stores and not signals:
        steps = steps[1:]
    return steps


def _address_of(steps: Sequence[Step], library: CodeObject) -> _AddressOf | None:
    if [step.instruction.semantic for step in steps] != _PC_RELATIVE:
        return None
    pair, distance = register_operand(steps[0].instruction, "sdst"), 0
    for shift, half, (_, addition, _) in zip((0, 32), pair.dwords(), steps[1:], strict=True):
        match addition.destinations, addition.sources:
            case [result], [source, Constant(bits, literal=True)] if result == source == half:
                distance |= bits << shift
            case _:
                return None
    return _AddressOf(pair, DataLabel(library, (steps[0].end + distance) % (1 << 64)))


def _numbered(instruction: Instruction) -> dict[str, Register]:
    operands = instruction.operands.items()
    return {role: r for role, r in operands if isinstance(r, Register) and r.file in ("s", "v")}


@lru_cache(1 << 14)
def _renamed(instruction: Instruction, operands: tuple[tuple[str, Register], ...]) -> Instruction:
    return instruction.replace(**dict(operands)) if operands else instruction
