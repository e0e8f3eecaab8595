"""The frame: the part of each lane's scratch that belongs to inserted code.

It lies above the kernel's own frame. A dynamic stack grows upwards without a known end, so there
it lies below, and the kernel is given a base that is higher by as much. Where only hardware can
set the base, the frame instead takes the top of however much scratch the launch has.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gcnsim import isa
from gcnsim.analysis.errors import Refusal
from gcnsim.codeobject import Descriptor
from gcnsim.codeobject.region import align_up
from gcnsim.device.resources import DEFAULT_STACK, MOST_SCRATCH
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from gcnsim.isa.processors.description import FlatScratch
from instrument.assembler import current_processor, op
from instrument.assembly import Layer, Listing, add_to, wait_for_scalars

ALIGNMENT = 16
_IMMEDIATE = 4096  # offsets below it fit MUBUF, and scratch_* beside an SGPR
_SCALAR_IMMEDIATE = 1 << 20
FIRST_PARKING_LANE = MOST_SCRATCH // _IMMEDIATE + 1  # the lanes before it are for `bases`

# Offsets in the frame. A row of 64 dwords takes 4 bytes a lane.
_PARKING, CONTEXT, WORKITEM_IDS, _VARIABLES = 0, 4, 8, 12

Move = tuple[Register, int]  # a VGPR, and its offset


class NeedsFrame(Exception):
    """Raised by the first fragment of code that cannot do without scratch."""


@dataclass
class ScratchFrame:
    """The layout of the frame, and the code that loads from it and stores to it."""

    descriptor: Descriptor  # the kernel's, as it was
    buffer: Register | None  # our own scratch descriptor for MUBUF, or None to use scratch_*
    bases: Register | None  # if it is at the top: a VGPR with, in lane n, its nth page's offset
    stack_size: int
    variables: int = 0  # how many wave variables it holds; the later ones have registers
    slots: int = 0  # how many spill slots have been used so far

    def variable(self, number: int) -> int:
        return _VARIABLES + 8 * number

    @property
    def stack(self) -> int:
        return align_up(self.variable(self.variables), ALIGNMENT)

    def slot(self, number: int) -> int:
        self.slots = max(self.slots, number + 1)
        return self._first_slot + 4 * number

    @property
    def _first_slot(self) -> int:
        return self.stack + align_up(self.stack_size, 4)

    @property
    def size(self) -> int:
        return align_up(self._first_slot + 4 * self.slots, ALIGNMENT)

    @property
    def origin(self) -> int:
        """The frame's offset in a lane's scratch, or from the first of `bases`."""
        own = self.descriptor.scratch_size
        return 0 if self.descriptor.dynamic_stack else align_up(own, ALIGNMENT)

    @property
    def shift(self) -> int:
        """The bytes a lane by which the kernel's own scratch moves up."""
        return self.size if self.descriptor.dynamic_stack and not self.bases else 0

    @property
    def displacement(self) -> int:
        """The bytes by which FLAT_SCRATCH is lowered while inserted code uses it."""
        return 0 if self.buffer else LANES * self.shift

    @property
    def moves_flat_scratch(self) -> bool:
        return bool(self.shift or self._parking_beyond_the_immediate)

    @property
    def _parking_beyond_the_immediate(self) -> int:
        row = LANES * (self.origin + _PARKING)
        return row if row + 4 * LANES > _SCALAR_IMMEDIATE else 0

    def total_size(self) -> int:
        own = self.descriptor.scratch_size
        if self.descriptor.dynamic_stack:
            own = max(own, DEFAULT_STACK)  # HIP gives the larger, not their sum
        total = align_up(own, ALIGNMENT) + self.size
        if total > MOST_SCRATCH:
            raise Refusal(
                f"its own {own:,} bytes of scratch a lane and {total - own:,} for inserted code"
                f" come to {total:,}, and the limit is {MOST_SCRATCH:,}"
            )
        return total

    def find_bases(self, scratch_size: Register, start: Register) -> Listing:
        """Fill in `bases`, with all lanes on. `start` is an SGPR that it may overwrite."""
        return [
            op("s_sub_u32", start, scratch_size, self.size),
            op("s_and_b32", start, start, -ALIGNMENT),
            op("v_mbcnt_lo_u32_b32", self.bases, -1, 0),
            op("v_lshl_add_u32", self.bases, self.bases, _IMMEDIATE.bit_length() - 1, start),
        ]

    def point_at_stack(self, pointer: Register, is_flat: bool) -> Listing:
        if self.bases:
            base = op("v_readlane_b32", pointer, self.bases, 0)
            return [base, op("s_add_u32", pointer, pointer, self.stack)]
        return [op("s_mov_b32", pointer, (self.origin + self.stack) * (1 if is_flat else LANES))]

    def store(self, moves: Iterable[Move], address: Callable[[], Register]) -> Listing:
        return self._transfer("store", moves, address)

    def load(self, moves: Iterable[Move], address: Callable[[], Register]) -> Listing:
        return self._transfer("load", moves, address)

    def _transfer(
        self, verb: str, moves: Iterable[Move], address: Callable[[], Register]
    ) -> Listing:
        """Load or store VGPRs. `address` gives an SGPR, for where the immediate falls short."""
        listing: Listing = []
        current = 0 if self.buffer else None  # scratch_* cannot do without a register
        for register, place in moves:
            base, offset = _rebased(self.origin + place)
            if base != current:
                listing.append(self._point_at(base, address()))
                current = base
            if self.buffer:
                operands = register, None, self.buffer, address() if base else 0
                listing.append(op(f"buffer_{verb}_dword", *operands, offset=offset))
            else:
                vectors = (register, None) if verb == "load" else (None, register)
                listing.append(op(f"scratch_{verb}_dword", *vectors, address(), offset=offset))
        return listing

    def _point_at(self, base: int, address: Register) -> bytes:
        if self.bases:
            return op("v_readlane_b32", address, self.bases, base // _IMMEDIATE)
        return op("s_mov_b32", address, base * LANES if self.buffer else base)

    def parking(self, pairs: Sequence[Register], first: int, keep_scc: bool) -> Layer:
        """Keep SGPRs when no register at all is free. This needs neither EXEC nor an address.

        With glc a scalar store is written through, so that no s_dcache_inv can drop it.
        """
        assert not self.buffer, "MUBUF is chosen only where there are SGPRs to spare"
        row, far = LANES * (self.origin + _PARKING), self._parking_beyond_the_immediate
        if far and has_fixed_base():
            raise Refusal("no SGPR is free, and its own scratch is too large to park one beyond")

        def transfer(mnemonic: str) -> Listing:
            return [
                *add_to(isa.FLAT_SCRATCH, far, keep_scc),
                *(
                    op(mnemonic, pair, isa.FLAT_SCRATCH, None, offset=row - far + 8 * n, glc=1)
                    for n, pair in enumerate(pairs, first)
                ),
                wait_for_scalars(),
                *add_to(isa.FLAT_SCRATCH, -far, keep_scc),
            ]

        return Layer(transfer("s_store_dwordx2"), transfer("s_load_dwordx2"))


def has_fixed_base() -> bool:
    """Say whether hardware sets FLAT_SCRATCH, and code cannot."""
    return current_processor().family.flat_scratch is FlatScratch.ARCHITECTED


def _rebased(offset: int) -> tuple[int, int]:
    return offset - offset % _IMMEDIATE, offset % _IMMEDIATE
