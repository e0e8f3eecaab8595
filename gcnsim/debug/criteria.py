"""Describe where a run may have to stop, and write that into the probe's structures."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcnsim.analysis.graph import CALLS
from gcnsim.debug.probe import (
    CONTROL,
    ENDS,
    PROGRESS,
    SITE,
    SPAN,
    WRITES_MEMORY,
    WRITES_REGISTERS,
    StorageSpace,
)
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.isa import Flow, Instruction, Register
from gcnsim.semantics.state import Access

ALL_WAVES = range(UNLIMITED)
_STACK_POINTERS = Register("s", 32, 2)


class Goal(NamedTuple):
    """The end of a step. After `count` instructions, the wave stops if it is in fewer than `depth`
    calls, or at a target. A target in more than `depth` calls counts only if the step `enters`.
    """

    wave: int
    count: int = 0  # type: ignore[assignment]
    depth: int = UNLIMITED
    is_target: Callable[[int], bool] = lambda pc: False
    enters: bool = False


class ByteSpan(NamedTuple):
    """Consecutive bytes in one storage space."""

    space: StorageSpace
    offset: int
    size: int


class Watch(NamedTuple):
    """The bytes that one watchpoint covers."""

    waves: range  # the waves whose accesses count
    spans: Sequence[ByteSpan]
    on_read: bool


@dataclass(frozen=True)
class Criteria:
    """The conditions under which the probe calls Python during one command."""

    breaks: Callable[[int], Sequence[range]] = lambda pc: ()  # by pc, the waves to break for
    watches: Sequence[Watch] = ()
    goal: Goal = Goal(-1)  # noqa: RUF009
    deadline: int = UNLIMITED  # a moment


class DebugProbes(Observer):
    """The observer that puts the probe before each instruction, and owns the probe's state."""

    def __init__(self, space: WaveSpace, waves_per_group: int, body: int | None) -> None:
        """`body` is the address of the kernel's body, if the kernel is a stub that calls it."""
        self.progress_offset, self._body = space.reserve(PROGRESS.itemsize), body or -1
        self.control: Any = np.zeros((), CONTROL)
        self._address = self.control.ctypes.data
        self.control["waves_per_group"] = waves_per_group
        self._sites: dict[int, Any] = {}
        self.arm(Criteria())

    def enter(self, out: Emitter) -> None:
        out.emit("reset_progress", self.progress_offset, self._address)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        site = self._sites.setdefault(out.pc, np.zeros((), SITE))  # one for all settings of MODE
        site["pc"] = out.pc
        site["effects"] |= _effects(out, instruction)
        self._mark(out.pc, site)
        for access in out.accesses:
            if access.kind is not Access.WRITE:
                with out.after(access.translation):
                    size, is_scalar = out.size_of(access), access.is_fused
                    out.emit("note_read", self.progress_offset, self._address, size, is_scalar)
        with out.inserting_at(0):
            out.emit("debug_probe", self.progress_offset, self._address, site.ctypes.data)
            if instruction.flow in (*CALLS, Flow.INDIRECT_JUMP):
                is_direct = instruction.flow is Flow.CALL
                target = out.scalar(None if is_direct else instruction.sources[0], 2)
                following = out.pc + instruction.size if instruction.flow in CALLS else 0
                words = target, out.scalar(_STACK_POINTERS, 2), following, self._body
                out.emit("track_calls", self.progress_offset, *words)

    def arm(self, criteria: Criteria) -> None:
        """Install new criteria. No wave may be running."""
        self._criteria, self._tables = criteria, dict[tuple[range, ...], np.ndarray]()
        for pc, site in self._sites.items():
            self._mark(pc, site)
        self._copies = [[np.zeros(s.size, np.uint8) for s in w.spans] for w in criteria.watches]
        rows = [
            (watch.waves.start, watch.waves.stop, *span, watch.on_read, copy.ctypes.data, 0)
            for watch, copies in zip(criteria.watches, self._copies, strict=True)
            for span, copy in zip(watch.spans, copies, strict=True)
        ]
        self._spans = np.array(rows, SPAN)
        control, goal = self.control, criteria.goal
        control["spans"], control["span_count"] = self._spans.ctypes.data, len(rows)
        control["goal_wave"], control["goal_count"] = goal.wave, min(goal.count, UNLIMITED)
        control["goal_depth"], control["goal_enters"] = goal.depth, goal.enters
        control["deadline"] = criteria.deadline

    def changes(self) -> dict[int, tuple[bytes, bytes]]:
        """Return, by index, the old and new bytes of the watches that have just changed.

        A watch for reads that has just been read has no bytes.
        """
        changes, hosts = dict[int, tuple[bytes, bytes]](), iter(self._spans["host"].tolist())
        for index, copies in enumerate(self._copies):
            copied = [(copy, host) for copy in copies if (host := next(hosts))]
            if self._criteria.watches[index].on_read:
                changes |= {index: (b"", b"")} if copied else {}
                continue
            old = b"".join(copy.tobytes() for copy, _ in copied)
            new = b"".join(ctypes.string_at(host, copy.size) for copy, host in copied)
            if old != new:
                changes[index] = old, new
        return changes

    def _mark(self, pc: int, site: Any) -> None:
        waves = tuple(self._criteria.breaks(pc))
        if waves and waves not in self._tables:
            bounds = (bound for each in waves for bound in (each.start, each.stop))
            self._tables[waves] = np.array([len(waves), *bounds], np.int64)
        site["waves"] = self._tables[waves].ctypes.data if waves else 0
        site["is_target"] = self._criteria.goal.is_target(pc)


def _effects(out: Emitter, instruction: Instruction) -> int:
    if instruction.flow is Flow.END:  # by the next moment, another wave may be using its registers
        return ENDS
    stores = any(access.kind is not Access.READ for access in out.accesses)
    calls_host = any(micro_op.handler.name == "interrupt" for micro_op in out.micro_ops)
    return WRITES_REGISTERS | (WRITES_MEMORY if stores or calls_host else 0)
