"""Builds listings: machine code whose size is known, while the addresses in it are not yet."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gcnsim import isa
from gcnsim.isa import Constant, Register
from gcnsim.isa.processors import DEFAULT_PROCESSOR, PROCESSORS

# Inserted code is assembled for the default processor, so it suits only those of that one's family.
# Its only optional opcodes are the AGPR moves, and AGPRs are lent only where they exist.
SUPPORTED = [name for name, each in PROCESSORS.items() if each.family == DEFAULT_PROCESSOR.family]

Operand = Register | Constant | int | None


class DataLabel(NamedTuple):
    """An address within a variable or a probe library that is added to the object."""

    key: object
    offset: int = 0


class CodeLabel(NamedTuple):
    """An address within the new code of a kernel."""

    function: int
    pc: int
    purpose: object = None  # None for the start of the block at `pc`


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


Listing = list[bytes | Fixup]


def size_of(listing: Listing) -> int:
    return sum(len(part) if isinstance(part, bytes) else 4 for part in listing)


def encode(listing: Listing, pc: int, resolve: Resolver) -> bytes:
    code = bytearray()
    for part in listing:
        code += part if isinstance(part, bytes) else part.encode(pc + len(code), resolve)
    return bytes(code)


@lru_cache(1 << 16)
def op(mnemonic: str, *operands: Operand, **modifiers: int) -> bytes:
    """Assemble one instruction."""
    return isa.encode(isa.build(mnemonic, *operands, target=DEFAULT_PROCESSOR.name, **modifiers))


def before_literal(mnemonic: str, *operands: Operand) -> bytes:
    """Assemble a scalar instruction without its literal, for a `Fixup` to follow."""
    return op(mnemonic, *operands, Constant(0, literal=True))[:4]


WAIT_FOR_SCALARS = op("s_waitcnt", 0xC07F)  # lgkmcnt(0), with the others at their highest
WAIT_FOR_ALL = op("s_waitcnt", 0x0070)  # vmcnt(0) lgkmcnt(0)


# No hazard needs more than 5 wait states, or 18 between an MFMA and a move of its result.
TWO_WAIT_STATES = op("s_nop", 1)
SETTLE: Listing = [op("s_nop", 4)]
SETTLE_MFMA: Listing = [op("s_nop", 15), op("s_nop", 1)]

ALL_LANES_ON = op("s_mov_b64", isa.EXEC, -1)


class Layer(NamedTuple):
    """Code that does something on the way into a body, and undoes it on the way out."""

    enter: Listing
    leave: Listing


def nested(layers: Sequence[Layer], body: Listing) -> Listing:
    entering = [part for layer in layers for part in layer.enter]
    return [*entering, *body, *(part for layer in reversed(layers) for part in layer.leave)]


def skipping(branch: str, listing: Listing) -> Listing:
    """Put a branch before `listing` that skips it when taken."""
    return [op(branch, size_of(listing) // 4), *listing]


def load_address(pair: Register, destination: Destination, keep_scc: bool = False) -> Listing:
    add_low, add_high, rest = _address_arithmetic(pair, keep_scc)
    return [add_low, Fixup(destination, None), add_high, Fixup(destination, None, True), rest]


@cache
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


def save_scc(register: Register) -> bytes:
    return op("s_cselect_b32", register, 1, 0)


def restore_scc(register: Register) -> bytes:
    return op("s_cmp_lg_u32", register, 0)
