"""The facts about a launch that its checks depend on, and the state that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gcnsim.analysis.allocator import Allocator
from gcnsim.check.allocator.calls import AllocatorCalls
from gcnsim.check.log import Log
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.observer import WaveSpace
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.engine.regions import Region, Regions
from gcnsim.engine.translate.program import Fetch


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


class DeviceShadows(NamedTuple):
    """The shadows of undefined data that outlast a launch."""

    allocations: dict[int, np.ndarray]  # by device address
    heap: tuple[int, np.ndarray] | None  # likewise
    runtime: range  # the addresses of the runtime's buffers, which have none


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    """The facts that a checked translation depends on, and the state that its checks share.

    Launches whose contexts are equal can use one translation in turn, whatever their grids.
    """

    kinds: tuple[str, ...]  # the kinds of finding to look for
    config: WaveConfig
    space: WaveSpace = field(compare=False)
    fetch: Fetch
    original_pc: Callable[[int], int]  # maps an instrumented instruction's pc to its original's
    allocator: Allocator  # the code of device malloc, by original pc
    allocator_calls: AllocatorCalls | None  # its observer, if the module's can be watched
    xnack: bool | None  # None if the code must run either way
    initial_sgprs: frozenset[int]  # the SGPRs that hold a value as a wave starts
    id_dimensions: int  # how many VGPRs start with a work-item id
    waves_per_group: int
    requested_lds: int  # bytes that a workgroup asks for
    lds_size: int  # bytes that it gets
    frame_pitch: int  # host bytes from one lane's scratch to the next; 0 without scratch

    @cached_property
    def log(self) -> Log:
        return Log()

    @cached_property
    def groups(self) -> GroupSpace:
        return GroupSpace()

    @cached_property
    def user_buffers(self) -> Regions:
        return Regions()

    @cached_property
    def on_launch(self) -> list[Callable[[DeviceShadows], None]]:
        """What checks must do before each launch."""
        return []

    def begin(
        self, resident_groups: int, user_buffers: Iterable[Region], shadows: DeviceShadows
    ) -> None:
        """Prepare for a launch. Call it each time, after the checks have been created."""
        self.log.clear()
        self.groups.grow(resident_groups)
        self.user_buffers.clear()
        self.user_buffers.replace(user_buffers)
        for prepare in self.on_launch:
            prepare(shadows)
