"""Describes what a trampoline runs: a call to a probe, or the user's own instructions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.liveness import crosses_lanes
from gcnsim.analysis.registers import RegisterEffects, RegisterSet
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Flow, Instruction, Trait
from gcnsim.rules.grants import specials_used
from gcnsim.rules.vccz import leaves_vccz_stale
from gcnsim.toolchain import compile_source
from instrument.assembler import current_processor
from instrument.assembly import Enclosed, Listing, Verbatim, effects_of
from instrument.snippets.inlining import InlineProbe
from instrument.snippets.signatures import Signature


@dataclass(frozen=True, eq=False, kw_only=True)
class Body:
    """The code inside a trampoline, with the registers and resources that it needs."""

    name: str
    listing: Listing
    instructions: Collection[Instruction]  # all that may run
    read: RegisterSet = 0  # the kernel's registers that it reads in place

    # The rest is for probes.
    signature: Signature | None = None
    library: CodeObject | None = None  # the compiled file that holds the probe
    passed: frozenset[str] = frozenset()  # the keys of `context.PASSED` that it reads
    takes_workitem_ids: bool = False
    stack: int = 0  # bytes a lane
    has_flat_stack: bool = False
    services: frozenset[str] = frozenset()  # the on-demand hidden arguments that it needs
    inline: InlineProbe | None = None

    @cached_property
    def effects(self) -> RegisterEffects:
        return effects_of(self.listing)

    @cached_property
    def specials(self) -> RegisterSet:
        """The special registers for which the grant must have room."""
        names = {
            name for each in self.instructions for name in specials_used(each, current_processor())
        }
        return registers.union(registers.first(2, name) for name in names)

    @cached_property
    def crosses_lanes(self) -> bool:
        """Whether it may touch a lane that is not active when it begins."""
        return bool(self.effects.writes & registers.EXEC) or any(
            map(crosses_lanes, self.instructions)
        )

    @cached_property
    def certain(self) -> list[Instruction]:
        """The instructions that run whenever it does."""
        return [*takewhile(lambda each: each.flow is Flow.NEXT, self.instructions)]

    @cached_property
    def may_end_the_wave(self) -> bool:
        return any(each.flow is Flow.END for each in self.instructions)

    @cached_property
    def splits_vcc(self) -> bool:
        return any(map(leaves_vccz_stale, self.instructions))


@lru_cache(1 << 10)
def body_of(source: str | tuple[Instruction, ...], target: str) -> Body:
    processor = target.partition(":")[0]
    if isinstance(source, str):
        data = _assembled(source, target)
    else:
        data = b"".join(_encoded(each, processor) for each in source)
    decoded = [*isa.disassemble(data, 0, processor)]
    starts = {len(data), *(pc for pc, _, _ in decoded)}
    instructions = [_checked(*each, starts) for each in decoded]
    is_straight = all(i.flow is Flow.NEXT and i.semantic != "s_getpc_b64" for i in instructions)
    return Body(
        name="the code",
        listing=[Verbatim(data) if is_straight else Enclosed([data], instructions)],
        instructions=instructions,
        read=_inputs(instructions),
    )


def selects_by_m0(instruction: Instruction) -> bool:
    return instruction.indexed or Trait.GPR_INDEX in instruction.traits


def _assembled(text: str, target: str) -> bytes:
    with TemporaryDirectory(prefix="gcnsim-") as folder:
        path = Path(folder, "code.s")
        path.write_text(f"code: {text}\n.size code, . - code\n", "utf-8")
        code = CodeObject(compile_source(path, [f"-mcpu={target}"]), path.name)
    symbol = code.symbols["code"]
    return bytes(code.image(0, lambda _: None)[symbol.address :][: symbol.size])


def _encoded(instruction: Instruction, processor: str) -> bytes:
    """Encode an instruction, unless it was built for a processor on which it does another thing."""
    data = isa.encode(instruction)
    (_, there, _), *_ = isa.disassemble(data, 0, processor)
    if there and there != instruction and str(there) != str(instruction):
        raise CodeObjectError(
            f"on {processor}, the bytes of {instruction} are {there}: build it with that target"
        )
    return data


def _checked(
    pc: int, instruction: Instruction | None, data: bytes, starts: set[int]
) -> Instruction:
    if instruction is None:
        raise CodeObjectError(f"inserted code holds {data.hex()}, which this processor lacks")
    if instruction.violation:
        raise CodeObjectError(f"inserted code may not have {instruction}: {instruction.violation}")
    stays = instruction.flow in (Flow.NEXT, Flow.END, Flow.TRAP) or (
        instruction.flow in (Flow.BRANCH, Flow.JUMP) and instruction.branch_target(pc) in starts
    )
    if not stays:
        raise CodeObjectError(f"inserted code must run to its own end, and {instruction} leaves it")
    if selects_by_m0(instruction):
        raise CodeObjectError(f"inserted code may not have {instruction}: M0 selects its registers")
    return instruction


def _inputs(instructions: Sequence[Instruction]) -> RegisterSet:
    """Return the registers that the code may read before it has written them."""
    inputs = written = 0
    is_certain = True
    for instruction in instructions:
        reads, writes = registers.effects(instruction)
        inputs |= reads & ~written
        is_certain &= instruction.flow is Flow.NEXT
        written |= writes & ~registers.VECTORS if is_certain else 0  # EXEC may mask vector writes
    return inputs & ~registers.EXEC & ~registers.MODE
