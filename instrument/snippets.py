"""The code that is inserted, and how it keeps out of the kernel's way.

All of it is scalar, so it is right under any EXEC, and leaves vmcnt, M0 and the VGPRs alone. It
writes only dead registers, so it starts no hazard, and it can only lengthen the distance between
two of the kernel's instructions, so it completes none.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

from gcnsim import isa
from gcnsim.isa import Constant, Register
from instrument.cfg import ABORT
from instrument.grants import Grant
from instrument.registers import SCC, RegisterSet, set_of

_LGKMCNT_0 = 0xC07F  # with vmcnt and expcnt at their highest, which waits for nothing


@cache
def assemble(mnemonic: str, *operands: Register | Constant | int | None) -> bytes:
    return isa.encode(isa.build(mnemonic, *operands))


class Variable(NamedTuple):
    """A byte of a device variable that the instrumenter adds."""

    name: str
    offset: int


class Label(NamedTuple):
    """The new place of the block that was at `pc`."""

    pc: int


Destination = Variable | Label | int  # an int is an address in the original, where nothing moves


@dataclass(frozen=True, slots=True)
class LoadAddress:
    """Three instructions that put an address into a pair. They overwrite SCC."""

    pair: Register
    destination: Destination

    def __len__(self) -> int:
        return 20

    def encode(self, pc: int, address: int) -> bytes:
        distance = (address - (pc + 4)).to_bytes(8, "little", signed=True)
        low, high = self.pair.dwords()
        literal = Constant(0, literal=True)
        return (
            assemble("s_getpc_b64", self.pair)
            + assemble("s_add_u32", low, low, literal)[:4]
            + distance[:4]
            + assemble("s_addc_u32", high, high, literal)[:4]
            + distance[4:]
        )


Code = list[bytes | LoadAddress]


class Site:
    """A place in a kernel at which code is inserted."""

    def __init__(self, pc: int, live: RegisterSet, grant: Grant) -> None:
        self._pc, self._live, self._grant = pc, live, grant
        self.scc_is_live = bool(live & SCC)

    def borrow(self, pairs: int, *besides: Register) -> tuple[Code, list[Register]]:
        """Dead pairs of SGPRs, and the code that must run before they are written.

        A scalar load whose result is never read may still be on its way to one of them.
        """
        borrowed = self._grant.borrow(pairs, self._live | set_of(besides), self._pc)
        return [assemble("s_waitcnt", _LGKMCNT_0)], borrowed

    def load_address(self, pair: Register, destination: Destination, *spare: Register) -> Code:
        """If SCC is live, it is kept in a `spare` pair meanwhile."""
        load = LoadAddress(pair, destination)
        if not self.scc_is_live:
            return [load]
        saved = spare[0].dwords()[0]
        return [assemble("s_cselect_b32", saved, 1, 0), load, assemble("s_cmp_lg_u32", saved, 0)]


class Snippet(Protocol):
    def code(self, site: Site) -> Code: ...


@dataclass(frozen=True)
class Count:
    """Adds one to a 64-bit counter, once for the wave."""

    counter: Variable

    def code(self, site: Site) -> Code:
        prologue, (address, one) = site.borrow(2)
        # The atomic has no memory instruction beside it, since XNACK must replay it alone. After
        # the wait it is no longer outstanding, so the kernel's lgkmcnt values keep their meaning.
        return [
            *prologue,
            *site.load_address(address, self.counter, one),
            assemble("s_mov_b64", one, 1),
            assemble("s_atomic_add_x2", one, address, None),
            assemble("s_waitcnt", _LGKMCNT_0),
        ]


def original_pc(site: Site, pair: Register, pc: int) -> Code:
    """Stands for the s_getpc_b64 at `pc`. With the value that it used to give, any arithmetic
    that follows still finds its data or its callee.
    """
    prologue, spare = site.borrow(1, pair) if site.scc_is_live else ([], [])
    return [*prologue, *site.load_address(pair, pc + 4, *spare)]


def far_jump(site: Site, destination: Destination) -> Code:
    prologue, (address, *spare) = site.borrow(1 + site.scc_is_live)
    load = site.load_address(address, destination, *spare)
    return [*prologue, *load, assemble("s_setpc_b64", address)]


def far_call(site: Site, destination: Destination, link: Register) -> Code:
    prologue, (address, *spare) = site.borrow(1 + site.scc_is_live)
    load = site.load_address(address, destination, *spare)
    return [*prologue, *load, assemble("s_swappc_b64", link, address)]


def abort() -> Code:
    """Without a trap handler s_trap does nothing, so the wave is ended as well."""
    return [assemble("s_trap", ABORT), assemble("s_endpgm", 0)]
