"""The facts about a launch that its checks depend on, and the state that they share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gcnsim.analysis.allocator import Allocator
from gcnsim.check.allocator.calls import AllocatorCalls
from gcnsim.check.log import Log
from gcnsim.codeobject.dwarf.lines import Line
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.observer import WaveSpace
from gcnsim.engine.pinned.accesses import PinnedAccesses
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.engine.regions import Region, Regions
from gcnsim.engine.translate.program import Fetch

Shadows = Mapping[int, np.ndarray]  # of the undefined data in allocations, by device address


class GroupSpace:
    """Arrays in which checks keep state for each resident workgroup.

    They grow with the grid, so translated code finds them through a pointer.
    """

    def __init__(self) -> None:
        self._reserved: list[tuple[int, np.ndarray]] = []
        self._arrays: list[np.ndarray] = []
        self._capacity = 0

    def reserve(self, size: int, pointer: np.ndarray) -> None:
        """Keep in `pointer` the address of an array of `size` bytes a workgroup.

        A workgroup finds there what an earlier one left, or else zeros.
        """
        self._reserved.append((size, pointer))

    def grow(self, groups: int) -> None:
        if groups > self._capacity:
            self._arrays = [untouched_memory(groups * size) for size, _ in self._reserved]
            self._capacity = groups
            for (_, pointer), array in zip(self._reserved, self._arrays, strict=True):
                pointer[()] = array.ctypes.data


class LaunchFacts(NamedTuple):
    """What differs between the launches that use one checked translation."""

    groups: int
    resident_groups: int
    threads: int
    user_buffers: list[Region]
    kernarg: bytes | bytearray  # the explicit arguments
    heap_shadow: tuple[int, np.ndarray] | None  # of undefined data, with its device address
    touch_table: int  # the address of the `TouchTable`, if the context `records_touches`


class Origin(NamedTuple):
    """The kernel from which another rewriter made the one that is checked."""

    fetch: Fetch
    entry: int
    user_sgprs: Mapping[str, int]
    pc_of: Callable[[int], int | None]  # of the instruction that the one at a pc is a copy of


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    """The facts that a checked translation depends on, and the state that its checks share.

    Launches whose contexts are equal can use one translation in turn, whatever their grids.
    """

    kinds: tuple[str, ...]  # the kinds of finding to look for
    config: WaveConfig
    space: WaveSpace = field(compare=False)
    fetch: Fetch
    entry: int  # the kernel's first pc
    original_pc: Callable[[int], int]  # maps an instrumented instruction's pc to its original's
    origin: Origin | None  # known only in lockstep
    is_inserted: Callable[[int], bool]  # tells a tool's instructions from the kernel's
    line_at: Callable[[int], Line | None]  # gives an instruction's source line, if it has one
    allocator: Allocator  # the code of device malloc, by original pc
    allocator_calls: AllocatorCalls | None  # its observer, if the module's can be watched
    pinned: PinnedAccesses | None  # the observer of pinned memory, if the launch can reach any
    records_touches: bool  # for the check of races between streams
    xnack: bool | None  # None if the code must run either way
    runtime_memory: range  # its buffers, and the heap too if the allocator cannot be watched
    user_sgprs: Mapping[str, int]  # the first register of each, by name
    original_user_sgprs: Mapping[str, int]  # likewise, before a tool moved them
    initial_sgprs: frozenset[int]  # the SGPRs that hold a value as a wave starts
    starts_with_flat_scratch: bool  # whether FLAT_SCRATCH does too
    id_registers: int  # how many VGPRs start with work-item ids
    waves_per_group: int
    requested_lds: int  # bytes that a workgroup asks for
    lds_size: int  # bytes that it gets
    frame_pitch: int  # host bytes from one lane's scratch to the next; 0 without scratch
    on_begin: list[Callable[[LaunchFacts], None]] = field(default_factory=list, compare=False)
    on_shadows: list[Callable[[Shadows], None]] = field(default_factory=list, compare=False)
    on_finish: list[Callable[[], None]] = field(default_factory=list, compare=False)

    @property
    def pinned_table(self) -> int:
        """The address of the table of pinned memory, or 0."""
        return self.pinned.table.address if self.pinned else 0

    @cached_property
    def log(self) -> Log:
        return Log()

    @cached_property
    def groups(self) -> GroupSpace:
        return GroupSpace()

    @cached_property
    def user_buffers(self) -> Regions:
        return Regions()

    def begin(self, launch: LaunchFacts) -> None:
        """Prepare for a launch. Call it each time, after the checks have been created."""
        self.log.clear()
        self.groups.grow(launch.resident_groups)
        self.user_buffers.clear()
        for begin in self.on_begin:
            begin(launch)

    def reach(self, user_buffers: list[Region], shadows: Shadows) -> None:
        """Say what memory the launch has: after `begin`, and again whenever it has more."""
        self.user_buffers.replace(user_buffers)
        for take in self.on_shadows:
            take(shadows)

    def finish(self) -> None:
        """Let the checks free what only a running launch needs. Their reports stay."""
        for finish in self.on_finish:
            finish()
