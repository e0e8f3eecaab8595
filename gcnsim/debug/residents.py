"""Read the state of a paused run's waves in place."""

import ctypes

import numpy as np

from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.probe import PROGRESS, StorageSpace
from gcnsim.debug.waves import State
from gcnsim.device.memory.host_arrays import host_bytes
from gcnsim.engine.codegen import native
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.raw_memory import struct_view
from gcnsim.engine.records import HEADER
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import REGISTERS, WAVE, Status

_STATES: dict[int, State] = {
    Status.RUNNING: "running",
    Status.SLEEPING: "running",
    Status.AT_BARRIER: "waiting",
    Status.ENDED: "ended",
}


class Resident:
    """The wave at one host address. When its workgroup ends, another wave reuses the address."""

    def __init__(self, address: int, progress_offset: int, dispatch: Dispatch) -> None:
        self.address, self._waves_per_group = address, dispatch.resources.waves_per_group
        self.state = struct_view(address, WAVE)
        size = dispatch.program.space.own_size - REGISTERS
        self.registers: np.ndarray = host_bytes(None, address + REGISTERS, size, writable=False)
        self._progress = struct_view(address + progress_offset, PROGRESS)

    @property
    def number(self) -> int:
        return int(self.state["workgroup"]) * self._waves_per_group + int(self.state["index"])

    @property
    def activity(self) -> State:
        return _STATES.get(int(self.state["status"]), "faulted")

    @property
    def position(self) -> int:
        """How many instructions it ran before the one that it is at."""
        is_within = self.activity != "running" and self.state["status"] != Status.REFUSED
        return int(self._progress["count"]) - is_within if self._has_begun else 0

    @property
    def depth(self) -> int:
        """How many calls it is in."""
        return int(self._progress["depth"]) if self._has_begun else 0

    @property
    def calls(self) -> list[int]:
        """The pc of each call that it is in, the innermost first."""
        return [int(address) - 4 for address in reversed(self._progress["returns"][: self.depth])]

    def pointers_at_call(self, depth: int) -> tuple[int, int]:
        """Return the stack pointer and the frame pointer with which a function made its call."""
        stack, frame = self._progress["pointers"][depth].tolist()
        return stack, frame

    def host_address(self, span: ByteSpan) -> int:
        """Find bytes of its registers, its LDS or its scratch."""
        if span.space is StorageSpace.REGISTERS:
            return self.address + span.offset
        return int(self.state["lds" if span.space is StorageSpace.LDS else "frame"]) + span.offset

    def next_instruction(self) -> int:
        """Find the first record of the instruction that a wave runs when it next has a turn. The
        wave may stand on records that belong to an earlier instruction, or to none.
        """
        names = "s_branch", "debug_probe", "refuse", "leave_code", "translate"
        branch, *firsts = (native.handler_address(HANDLERS[name]) for name in names)
        record = int(self.state["record"])
        while (header := struct_view(record, HEADER))["alone"] not in firsts:
            if header["alone"] == branch:
                record = ctypes.c_int64.from_address(record + HEADER.itemsize).value
            else:
                record += int(header["size"])
        return record

    @property
    def _has_begun(self) -> bool:
        """Whether it has started. Until then, its PROGRESS is that of an earlier wave."""
        return int(self._progress["number"]) == self.number
