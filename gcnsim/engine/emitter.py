"""Emits micro-ops, and knows where their registers, constants and temporaries lie."""

import ctypes
import functools
import struct
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np

from gcnsim.engine.ir import Label, MemoryAccess, MicroOp, Word
from gcnsim.errors import FaultKind
from gcnsim.isa import EXEC, VCC, Constant, Operand, Register
from gcnsim.isa.processors.description import Agprs
from gcnsim.isa.traits import Space
from gcnsim.rules.registers import WaveRegisters
from gcnsim.semantics import HANDLERS, Handler
from gcnsim.semantics.state import (
    LANES,
    PRIVATE_APERTURE,
    ROW_BYTES,
    SGPRS,
    SHARED_APERTURE,
    TEMPORARIES,
    TEMPORARY_ROWS,
    VGPRS,
    Access,
    offset_of,
)

_FIXED = {name: offset_of(name) for name in ("exec", "m0", "scc")}
_READ_ONLY = {
    "shared_base": SHARED_APERTURE,
    "shared_limit": SHARED_APERTURE + 0xFFFF_FFFF,
    "private_base": PRIVATE_APERTURE,
    "private_limit": PRIVATE_APERTURE + 0xFFFF_FFFF,
    "ttmp": 0,  # only a trap handler may use them
}
_ALIGNMENT, _BLOCK_BYTES = 64, 1 << 14  # of constants


@dataclass(frozen=True)
class WaveConfig(WaveRegisters):
    """The facts about the processor and a kernel's register grant that translation depends on."""

    ulp: int = 0  # places by which the results of approximate instructions move up
    is_cooperative: bool = False  # whether all workgroups are resident, and may meet at a barrier

    @property
    def gpr_alloc(self) -> int:
        """The hardware register GPR_ALLOC, for a grant that begins at 0."""
        family = self.processor.family
        sgprs, vgprs = self.sgpr_count // family.sgpr_granule - 1, self.vgpr_count // 4 - 1
        if self.processor.registers.agprs is not Agprs.AFTER_VGPRS:
            return sgprs << 24 | vgprs << 8
        total = (self.vgpr_count + self.agpr_count) // family.vgpr_granule - 1
        return sgprs << 24 | vgprs << 12 | total << 6

    def place(self, register: Register) -> int | None:
        """Return a register's offset in the wave, or None if any of it is out of range."""
        file, index = register.file, register.index
        if file in ("v", "a"):
            row = index + (self.vgpr_count if file == "a" else 0)
            return VGPRS + row * ROW_BYTES if self.grants(register) else None
        if file == "s":
            return SGPRS + 4 * index if self.grants(register) else None
        if file in self.processor.registers.below_top:
            return SGPRS + 4 * (self.number_of(file) + index)
        return _FIXED[file] + 4 * index if file in _FIXED else None


class DeferredFault(Exception):
    """A fault that is found in translation, and happens if a wave ever reaches the instruction."""

    def __init__(self, reason: str, kind: FaultKind = "illegal-instruction") -> None:
        super().__init__(reason)
        self.kind = kind


class Constants:
    """Memory for the constants of one program. `address` stores bytes, once."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._extents: list[range] = []
        self._room, self._next = memoryview(b""), 0  # the rest of the last block, and its address
        self.address = functools.cache(self._store)

    def allocate(self, size: int) -> tuple[memoryview, int]:
        """Return new memory that starts on a cache line, and its address."""
        taken = size + -size % _ALIGNMENT
        if taken >= len(self._room):
            self._blocks.append(block := np.empty(taken + _BLOCK_BYTES, np.uint8))
            start = -block.ctypes.data % _ALIGNMENT
            self._room, self._next = block.data[start:], block.ctypes.data + start
            self._extents.append(range(self._next, self._next + len(self._room)))
        room, self._room, self._next = self._room[:size], self._room[taken:], self._next + taken
        return room, self._next - taken

    def read(self, address: int, size: int) -> bytes:
        """Return the bytes of a constant, or none if the address is not one of these."""
        is_own = any(address in extent for extent in self._extents)
        return ctypes.string_at(address, size) if is_own else b""

    def _store(self, data: bytes) -> int:
        room, address = self.allocate(len(data))
        room[:] = data
        return address


@functools.lru_cache(1 << 10)
def _rows_of(value: int, dwords: int) -> bytes:
    return b"".join(struct.pack("<I", value >> 32 * n & 0xFFFF_FFFF) * LANES for n in range(dwords))


def is_vector(operand: Operand | None) -> bool:
    return isinstance(operand, Register) and operand.file in ("v", "a")


class Emitter:
    """A builder of one instruction's micro-ops. Most methods return a word for a micro-op."""

    def __init__(
        self,
        config: WaveConfig,
        constants: Constants,
        pc: int,
        mode: int,
        failures: tuple[type, ...] = (),
    ) -> None:
        self.config, self.pc, self.mode, self._failures = config, pc, mode, failures
        self.guards: list[MicroOp] = []  # which come before all other micro-ops
        self.micro_ops: list[MicroOp] = []
        self.accesses: list[MemoryAccess] = []  # in the order in which they happen
        self.falls_through = True
        self._constants = constants
        self._rows_used = 0

    def emit(self, handler: str | Handler, *words: Word) -> None:
        handler = HANDLERS[handler] if isinstance(handler, str) else handler
        self.micro_ops.append(MicroOp(handler, words))

    def failures_of(self, observer: object) -> int:
        """Return how many of the observer's guards have failed on the way to this version."""
        return self._failures.count(type(observer))

    def guard(self, observer: object, name: str, *words: Word) -> None:
        """Add a guard. Its last word leads to the observer's careful version of the code."""
        careful = Label(self.pc, (*self._failures, type(observer)))
        self.guards.append(MicroOp(HANDLERS[name], (*words, careful)))

    @contextmanager
    def inserting_at(self, index: int) -> Iterator[None]:
        """Within this block, emit before the micro-op that is now at `index`."""
        later = self.micro_ops[index:]
        del self.micro_ops[index:]
        yield
        self.micro_ops += later

    def index_of(self, micro_op: MicroOp) -> int:
        """Find this very micro-op, wherever insertions have moved it. Others may be equal to it."""
        return [*map(id, self.micro_ops)].index(id(micro_op))

    def before(self, micro_op: MicroOp) -> AbstractContextManager[None]:
        return self.inserting_at(self.index_of(micro_op))

    def after(self, micro_op: MicroOp) -> AbstractContextManager[None]:
        return self.inserting_at(self.index_of(micro_op) + 1)

    def begin_access(
        self, space: Space, kind: Access, size: int, format_size: int | None = None
    ) -> None:
        """Record an access whose addresses the last two micro-ops compute and translate."""
        address, translation = self.micro_ops[-2:]
        self.accesses.append(
            MemoryAccess(space, kind, size, address, translation, translation, format_size)
        )

    def move_data(self, name: str, *words: Word, signed: bool = False, operation: str = "") -> None:
        """Emit the micro-op that completes the access which was begun last."""
        self.emit(name, *words)
        access = self.accesses[-1]
        access.move, access.signed, access.operation = self.micro_ops[-1], signed, operation

    def size_of(self, access: MemoryAccess) -> int:
        """Return a scalar operand that holds the access's size, once it has been translated."""
        return access.format_size or self.constant(access.size)

    def compute(self, handler: str | Handler, *words: Word, rows: int = 1) -> int:
        """Emit a micro-op whose result is a new temporary, and return that."""
        result = self.temporary(rows)
        self.emit(handler, result, *words)
        return result

    def temporary(self, rows: int = 1) -> int:
        self._rows_used += rows
        assert self._rows_used <= TEMPORARY_ROWS
        return TEMPORARIES.stop - self._rows_used * ROW_BYTES

    @contextmanager
    def reusing_temporaries(self) -> Iterator[None]:
        """Free the temporaries that this block takes, at its end."""
        used = self._rows_used
        yield
        self._rows_used = used

    def constant(self, value: int, dwords: int = 2) -> int:
        return self._constants.address((value % 2 ** (32 * dwords)).to_bytes(4 * dwords, "little"))

    def constant_bytes(self, data: bytes) -> int:
        return self._constants.address(data)

    def constant_row(self, value: int, dwords: int = 1) -> int:
        return self._constants.address(_rows_of(value, dwords))

    def table(self, values: Sequence[int]) -> int:
        """Return constant dwords, such as a row with a value for each lane."""
        return self._constants.address(struct.pack(f"<{len(values)}I", *values))

    def destination(self, register: Operand) -> int:
        """Return where to write a register. Writes to one that is out of range vanish."""
        assert isinstance(register, Register)
        if register.file == "null":
            raise DeferredFault("operand code 125 is reserved on this processor")
        return self.config.place(register) or self.temporary(
            register.count if is_vector(register) else 1
        )

    def scalar(self, operand: Operand | None, dwords: int = 1) -> int:
        """Return an operand as consecutive dwords. An absent one is zero."""
        if not isinstance(operand, Register):
            return self.constant(operand.bits if isinstance(operand, Constant) else operand or 0)
        file = operand.file
        if file in _READ_ONLY:
            return self.constant(_READ_ONLY[file], max(dwords, operand.count))
        if file == "lds_direct":
            return self.compute("read_lds_direct")
        if file in ("vccz", "execz"):
            tested = self.scalar(VCC if file == "vccz" else EXEC)
            return self._zero_extended(self.compute("s_cmp_eq_u64", tested, self.constant(0)))
        if file == "scc" and dwords > 1:
            return self._zero_extended(_FIXED["scc"])
        if file in ("null", "pops_exiting_wave_id"):
            raise DeferredFault(f"{operand} has no value in a compute kernel")
        return self.config.place(operand) or self._partly_out_of_range(operand, 4)

    def rows(self, operand: Operand | None, dwords: int = 1) -> int:
        """Return an operand as consecutive rows. An absent one is zero."""
        if not isinstance(operand, Register):
            bits = operand.bits if isinstance(operand, Constant) else operand or 0
            return self.constant_row(bits, dwords)
        if is_vector(operand):
            return self.config.place(operand) or self._partly_out_of_range(operand, ROW_BYTES)
        return self.broadcast(self.scalar(operand, dwords), dwords)

    def broadcast(self, scalar: int, dwords: int = 1) -> int:
        rows = self.temporary(dwords)
        for n in range(dwords):
            self.emit("broadcast", rows + n * ROW_BYTES, scalar + 4 * n)
        return rows

    def _zero_extended(self, flag: int) -> int:
        return self.compute("s_cselect_b64", self.constant(1), self.constant(0), flag)

    def _partly_out_of_range(self, register: Register, size: int) -> int:
        """Each dword that is out of range reads as the file's first register."""
        copy = self.temporary(register.count if is_vector(register) else 1)
        for n, dword in enumerate(register.dwords()):
            source = self.config.place(dword) or self.config.place(
                self.config.first_of(register.file)
            )
            assert source is not None
            self.emit("copy", copy + n * size, source, size)
        return copy
