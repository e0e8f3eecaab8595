"""Builds listings: machine code whose size is known, while the addresses in it are not yet."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from gcnsim.analysis import registers
from gcnsim.analysis.registers import RegisterEffects, RegisterSet
from gcnsim.isa import Constant, Instruction, Register, Unit
from gcnsim.isa.processors import MOST_VMCNT, Processor
from instrument.assembler import Operand, current_processor, instructions_in, op, waitcnt


class DataLabel(NamedTuple):
    """An address within a variable or a probe library that is added to the object."""

    key: object
    offset: int = 0


class CodeLabel(NamedTuple):
    """An address within the new code of a kernel."""

    function: int
    pc: int
    purpose: object = None  # None for the start of the block at `pc`

    @property
    def is_entry(self) -> bool:
        return self.purpose == "entry"


# An int is an address in the original, where nothing moves.
Destination = DataLabel | CodeLabel | int
Resolver = Callable[[Destination], int]


class Fixup(NamedTuple):
    """An instruction's literal, filled in later with one half of the distance `end - start`."""

    end: Destination
    start: Destination | None  # None for the pc that the s_getpc_b64 of a `load_address` gives
    is_high: bool = False

    def encode(self, pc: int, resolve: Resolver) -> bytes:
        start = pc - (12 if self.is_high else 4) if self.start is None else resolve(self.start)
        return (resolve(self.end) - start >> 32 * self.is_high & 0xFFFF_FFFF).to_bytes(4, "little")


class Skip(NamedTuple):
    """A conditional branch, and the code that it skips when taken."""

    branch: str
    listing: "Listing"


class Verbatim(NamedTuple):
    """A user's own code with no branch. The waits and wait states within it are its own affair."""

    code: bytes


@dataclass(frozen=True, eq=False)
class Enclosed:
    """Code into which nothing can be put: a call, or code that depends on its own layout."""

    listing: "Listing"
    instructions: Collection[Instruction]  # all that may run, those of callees too
    clobbered: RegisterSet = 0  # which it may write without naming them

    @cached_property
    def effects(self) -> RegisterEffects:
        reads, writes = registers.combined(map(_effects, self.instructions))
        return RegisterEffects(reads, writes | self.clobbered)


Item = bytes | Fixup | Skip | Verbatim | Enclosed
Listing = list[Item]


def size_of(listing: Listing) -> int:
    return sum(len(part) if isinstance(part, bytes) else 4 for part in _flattened(listing))


def encode(listing: Listing, pc: int, resolve: Resolver) -> bytes:
    code = bytearray()
    for part in _flattened(listing):
        code += part if isinstance(part, bytes) else part.encode(pc + len(code), resolve)
    return bytes(code)


def _flattened(listing: Listing) -> Iterator[bytes | Fixup]:
    for part in listing:
        if isinstance(part, bytes | Fixup):
            yield part
        elif isinstance(part, Verbatim):
            yield part.code
        else:
            yield op(part.branch, size_of(part.listing) // 4) if isinstance(part, Skip) else b""
            yield from _flattened(part.listing)


def effects_of(listing: Listing) -> RegisterEffects:
    """Return what a listing reads and writes. Vector instructions count as reading MODE."""
    reads = writes = 0
    for part in listing:
        match part:
            case bytes(code) | Verbatim(code):
                found = _effects_of_code(current_processor(), code)
            case Skip(branch, skipped):
                found = effects_of([op(branch, 0), *skipped])
            case Enclosed():
                found = part.effects
            case _:
                continue
        reads, writes = reads | found.reads, writes | found.writes
    return RegisterEffects(reads, writes)


@lru_cache(1 << 16)
def _effects_of_code(_: Processor, code: bytes) -> RegisterEffects:
    return registers.combined(_effects(instruction) for instruction, _code in instructions_in(code))


def _effects(instruction: Instruction) -> RegisterEffects:
    reads, writes = registers.effects(instruction)
    return RegisterEffects(reads | registers.MODE * (instruction.unit not in Unit.SCALAR), writes)


def before_literal(mnemonic: str, *operands: Operand) -> bytes:
    """Assemble a scalar instruction without its literal, for a `Fixup` to follow."""
    return op(mnemonic, *operands, Constant(0, literal=True))[:4]


def wait_for_scalars() -> bytes:
    return waitcnt(MOST_VMCNT, 0)


class Layer(NamedTuple):
    """Code that does something on the way into a body, and undoes it on the way out."""

    enter: Listing
    leave: Listing


def nested(layers: Sequence[Layer], body: Listing) -> Listing:
    entering = [part for layer in layers for part in layer.enter]
    return [*entering, *body, *(part for layer in reversed(layers) for part in layer.leave)]


def load_address(pair: Register, destination: Destination, keep_scc: bool = False) -> Listing:
    """The code is enclosed, since its literals count on their distance from the s_getpc_b64."""
    parts = add_low, add_high, rest = _address_arithmetic(pair, keep_scc)
    low, high = Fixup(destination, None), Fixup(destination, None, is_high=True)
    instructions = [each for part in parts for each, _ in instructions_in(part)]
    return [Enclosed([add_low, low, add_high, high, rest], instructions)]


@cache  # the bytes are the same on every processor
def _address_arithmetic(pair: Register, keep_scc: bool) -> tuple[bytes, bytes, bytes]:
    low, high = pair.dwords()
    return (
        op("s_getpc_b64", pair) + before_literal(_addition(keep_scc), low, low),
        before_literal("s_addc_u32", high, high),
        _scc_from(low) if keep_scc else b"",
    )


def add_to(pair: Register, amount: int, keep_scc: bool = False) -> Listing:
    low, high = pair.dwords()
    if not amount:
        return []
    return [
        op(_addition(keep_scc), low, low, amount % (1 << 32)),
        op("s_addc_u32", high, high, amount >> 32),
        _scc_from(low) if keep_scc else b"",
    ]


def _addition(keep_scc: bool) -> str:
    return "s_addc_u32" if keep_scc else "s_add_u32"


def _scc_from(low: Register) -> bytes:
    """Restore SCC after it was carried into a sum of even numbers, whose lowest bit it became."""
    return op("s_bitcmp1_b32", low, 0) + op("s_bitset0_b32", low, 0)


def scalar_move(to: Register, source: Operand) -> bytes:
    return op(f"s_mov_b{32 * to.count}", to, source)


def save_scc(register: Register) -> bytes:
    return op("s_cselect_b32", register, 1, 0)


def restore_scc(register: Register) -> bytes:
    return op("s_cmp_lg_u32", register, 0)
