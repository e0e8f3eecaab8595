"""Describes what a trampoline runs: a call to a probe, or the user's own instructions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.registers import RegisterSet
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Flow, Instruction, Trait
from gcnsim.toolchain import compile_source
from instrument.assembly import Listing
from instrument.snippets.signatures import Signature


@dataclass(frozen=True, eq=False, kw_only=True)
class Body:
    """The code inside a trampoline, with the registers and resources that it needs."""

    name: str
    listing: Listing
    clobbered: RegisterSet
    has_mfma: bool
    read: RegisterSet = 0  # the kernel's registers that it reads in place

    # The rest is for probes.
    signature: Signature | None = None
    library: CodeObject | None = None  # the compiled file that holds the probe
    passed: frozenset[str] = frozenset()  # the keys of `context.PASSED` that it reads
    takes_workitem_ids: bool = False
    stack: int = 0  # bytes a lane
    has_flat_stack: bool = False
    services: frozenset[str] = frozenset()  # the on-demand hidden arguments that it needs


@lru_cache(1 << 10)
def body_of(source: str | tuple[Instruction, ...], target: str) -> Body:
    processor = target.partition(":")[0]
    data = (
        _assembled(source, target) if isinstance(source, str) else b"".join(map(isa.encode, source))
    )
    decoded = [*isa.disassemble(data, 0, processor)]
    starts = {len(data), *(pc for pc, _, _ in decoded)}
    instructions = [_checked(*each, starts) for each in decoded]
    effects = registers.combined(map(registers.effects, instructions))
    return Body(
        name="the code",
        listing=[data],
        clobbered=effects.writes & ~registers.EXEC,
        has_mfma=any(each.matrix for each in instructions),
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
