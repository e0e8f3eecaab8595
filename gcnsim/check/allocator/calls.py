"""Follows the calls of the allocator, and enters what they do in the heap's `BlockTable`.

Blocks outlive a launch, so this observer is there even in a launch that is not checked. It relies
on the calling convention: the argument and the result are in v[0:1], and the link in s[30:31].
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np

from gcnsim.analysis.allocator import Allocator, AllocatorRole
from gcnsim.check.allocator.blocks import BlockTable, add_block, free_block, table_at
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MicroOp
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Flow, Instruction, Register
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import LANES, Wave, offset_of
from gcnsim.semantics.types import Row, i64, u64

POINTER, _LINK = Register("v", 0, 2), Register("s", 30, 2)
_CALL_BYTES = 4  # of every call instruction
# What a wave keeps of its latest call.
_CALL = struct_of(
    ("serials", "u4", LANES),  # a row: the block that each lane was given or has freed, or 0
    ("addresses", "i8", LANES),  # what each lane was given, or passed to free
    ("sizes", "i8", LANES),  # what each lane asked for
    ("lanes", "u8"),  # those that were given a block, or passed something other than null to free
    "link",  # where the function that was entered last returns to
    "outer_link",  # where the outermost wrapper returns to; 0 outside the wrappers
)
_call_at = struct_at(numba.from_dtype(_CALL))


@dataclass
class AllocatorCalls(Observer):
    """Watches the entries and returns of the allocator and its wrappers. It observes first."""

    allocator: Allocator
    original_pc: Callable[[int], int]
    space: WaveSpace = field(compare=False)

    def __post_init__(self) -> None:
        self._pointer = np.zeros(1, np.int64)
        self.table = int(self._pointer.ctypes.data)  # the word of an `i64`, for `table_at`
        self.call = self.space.reserve(_CALL.itemsize)  # the word of a `Row`, for `call_in`

    def begin(self, blocks: BlockTable) -> None:
        """Prepare for a launch. A device and its forks share translations, but not heaps."""
        self.blocks, self._pointer[0] = blocks, blocks.address

    def allocation_in(self, out: Emitter) -> MicroOp | None:
        """Return the micro-op after which the call's `lanes` have new blocks, if there is one."""
        return next((op for op in out.micro_ops if op.handler.function is leave_malloc), None)

    def release_in(self, out: Emitter) -> MicroOp | None:
        """Return the micro-op after which the call's `lanes` have freed, if there is one."""
        return next((op for op in out.micro_ops if op.handler.function is enter_free), None)

    def enter(self, out: Emitter) -> None:
        out.emit("s_mov_b64", self.call + offset_of("outer_link", _CALL), out.constant(0))

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        pc = self.original_pc(out.pc)
        function = self.allocator.function_at(pc)
        if not function or function.role is AllocatorRole.INTERNAL:
            return
        if pc == function.code.start:
            with out.inserting_at(0):
                out.emit("enter_allocator", self.call, out.scalar(_LINK, 2))
                if function.role is AllocatorRole.ALLOCATE:
                    out.emit("enter_malloc", self.call, out.rows(POINTER, 2))
                elif function.role is AllocatorRole.FREE:
                    out.emit("enter_free", self.call, self.table, out.rows(POINTER, 2))
        if instruction.flow is Flow.INDIRECT_JUMP:  # a return, a tail call or a long branch
            target = out.micro_ops[-1].named_words["pc"]
            with out.before(out.micro_ops[-1]):
                if function.role is AllocatorRole.ALLOCATE:
                    out.emit("leave_malloc", self.call, self.table, out.rows(POINTER, 2), target)
                out.emit("leave_allocator", self.call, target)


@compiled
def call_in(state: Row) -> Any:
    return _call_at(address_of(state))


@compiled
def site_of(call: Any) -> int:
    """Return the device address of the user's call instruction."""
    return call.outer_link - _CALL_BYTES


@compiled
def _wide(rows: Row, lane: int) -> int:
    return i64(rows[LANES + lane]) << 32 | i64(rows[lane])


@helper
def enter_allocator(state: Row, link: i64) -> None:
    call = call_in(state)
    call.link, call.outer_link = link, call.outer_link or link


@helper
def leave_allocator(state: Row, target: i64) -> None:
    if target == call_in(state).outer_link:
        call_in(state).outer_link = 0


@helper
def enter_malloc(state: Row, sizes: Row) -> None:
    for lane in range(LANES):
        call_in(state).sizes[lane] = _wide(sizes, lane)


@helper
def leave_malloc(wave: Wave, state: Row, table: i64, results: Row, target: i64) -> None:
    call = call_in(state)
    call.lanes = 0
    for lane in range(LANES):
        start, serial = _wide(results, lane), 0
        if target == call.link and has_lane(wave.exec, lane):
            serial = add_block(table_at(table), start, call.sizes[lane], site_of(call))
        call.addresses[lane], call.serials[lane] = start, serial
        call.lanes |= lane_bit(lane) if serial else u64(0)


@helper
def enter_free(wave: Wave, state: Row, table: i64, pointers: Row) -> None:
    """Free blocks in the table before the allocator does, after which another wave may get them."""
    call = call_in(state)
    call.lanes = 0
    for lane in range(LANES):
        start, serial = _wide(pointers, lane), 0
        if start and has_lane(wave.exec, lane):
            serial = free_block(table_at(table), start, site_of(call))
            call.lanes |= lane_bit(lane)
        call.addresses[lane], call.serials[lane] = start, serial
