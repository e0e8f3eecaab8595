"""The frames of a paused wave, and the variables that each can see."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gcnsim.codeobject.dwarf.data_types import DataType, Member
from gcnsim.codeobject.dwarf.variables import SourceFunction, SourceVariable
from gcnsim.codeobject.instrumentation import kernel_map, kernel_records, original_descriptor
from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.residents import Resident
from gcnsim.debug.source.code import LoadedCode
from gcnsim.debug.source.induction import doubtful_registers
from gcnsim.debug.source.objects import Cell, Gap, LaneMemory, SourceObject
from gcnsim.debug.source.placing import FrameState, register_numbered
from gcnsim.debug.storage import register_storage
from gcnsim.device.launch import Launch
from gcnsim.device.reports.places import coordinates_of
from gcnsim.semantics.state import LANES

_UNSIGNED = DataType("unsigned", 4)
_DIM3 = DataType(
    "structure", 12, "dim3", tuple(Member(a, _UNSIGNED, 4 * n) for n, a in enumerate("xyz"))
)
_BUILT_IN = "threadIdx", "blockIdx", "blockDim", "gridDim"
_NOT_SET_UP = "not set up at this instruction"
_SOMEWHERE_IN_LDS = "in LDS, at an offset that the compiler does not give"


class FramePlace(NamedTuple):
    """A frame of the backtrace."""

    pc: int  # in a caller, that of the call
    depth: int  # how many real calls lead to its function
    level: int  # how many inlined calls lead to it from there


def frames_of(code: LoadedCode, wave: Resident, pc: int, levels: int | None) -> list[FramePlace]:
    """List the frames, the innermost first. `levels` limits those at `pc`."""
    return [
        FramePlace(each, wave.depth - n, level)
        for n, each in enumerate([pc, *wave.calls])
        for level in reversed(range(len(code.scopes(each)[: None if n else levels])))
    ]


class FrameVariables:
    """The variables that one frame of a wave can see."""

    def __init__(
        self,
        code: LoadedCode,
        launch: Launch,
        wave: Resident,
        place: FramePlace,
        memory: LaneMemory,
    ) -> None:
        self._code, self._launch, self._wave, self._memory = code, launch, wave, memory
        self._place, self._image = place, code.image_of(place.pc)
        self._pc = code.origin(place.pc) - self._image.base
        self._function = self._image.code.source_variables.function_at(self._pc)
        levels = self._function.levels if self._function else []
        self._own = levels[place.level] if place.level < len(levels) else []
        self.is_kernel = place.depth == place.level == 0

    @property
    def parameters(self) -> list[str]:
        return [each.name for each in self._visible().values() if each.is_parameter]

    @property
    def locals(self) -> list[str]:
        return [each.name for each in self._visible().values() if not each.is_parameter]

    def find(self, name: str) -> SourceObject | None:
        """Look a name up as the compiler did: from the innermost block outwards."""
        if variable := self._visible().get(name):
            return self._object(variable, is_global=False)
        if name in _BUILT_IN:
            return SourceObject(name, _DIM3, [*self._built_in(name)], self._memory)
        outside = self._image.code.source_variables.globals_at(self._pc)
        found = [each for each in outside if each.name == name]
        return self._object(found[0], is_global=True) if len(found) == 1 else None

    def _visible(self) -> dict[str, SourceVariable]:
        return {each.name: each for each in self._own}

    def _object(self, variable: SourceVariable, is_global: bool) -> SourceObject:
        name, kind = variable.name, variable.type
        names = self._launch.places.variables
        placed = names.shared.get(name) if names and variable.may_be_shared else None
        code = self._code.function_around(self._image.base + self._pc)
        state = replace(self._state, doubtful=doubtful_registers(variable, code, self._image.base))
        cells: list[Cell] = state.cells(variable.placement_at(self._pc), kind)
        if placed and (is_global or self.is_kernel):
            cells = [[ByteSpan(StorageSpace.LDS, placed[0], kind.size)]]
        elif variable.may_be_shared and (variable.placements or self._may_have_lds(variable)):
            doubt = "" if variable.placements else "optimised out, or "
            cells = [[Gap(kind.size, doubt + _SOMEWHERE_IN_LDS)]]
        found = SourceObject(name, kind, cells, self._memory)
        return found.referent() if kind.is_reference else found

    def _may_have_lds(self, variable: SourceVariable) -> bool:
        return variable.type.size <= self._launch.kernel.info.descriptor.lds_size

    @functools.cached_property
    def _state(self) -> FrameState:
        is_inserted = self._code.images.is_inserted(self._place.pc)
        return FrameState(
            memory=self._memory,
            config=self._launch.config,
            image_base=self._image.base,
            frame_base=self._frame_base(self._function) if self._function else _NOT_SET_UP,
            has_registers=self._place.depth == self._wave.depth and not is_inserted,
        )

    def _frame_base(self, function: SourceFunction) -> int | str:
        """Return where the frame begins in each lane's scratch. A kernel's begins at 0."""
        wave, (pc, depth, _), kernel = self._wave, self._place, self._launch.kernel
        if self._code.past_prologue(self._code.origin(pc)) != self._code.origin(pc):
            return _NOT_SET_UP
        records = kernel_records(kernel.image.code).get(kernel.info.name, [])
        if any(kernel_map(record).scratch_shift for _, record in records):
            return "in scratch that a tool has moved"
        if self._code.origin(kernel.entry) in self._code.function_around(self._code.origin(pc)):
            return 0
        match function.frame_base:
            case [("regx", (number,))] if register := register_numbered(number):
                storage = register_storage(register, self._launch.config)
                pointer = int(storage.in_registers(wave.registers))
            case _:
                return _NOT_SET_UP
        if depth < wave.depth:
            pointer = wave.pointers_at_call(depth)[1]
        if depth and pointer < wave.pointers_at_call(depth - 1)[0]:  # it is still the caller's
            return _NOT_SET_UP
        # With buffer instructions, the stack's pointers count the bytes of all lanes.
        original = original_descriptor(kernel.image.code, kernel.info)
        is_scaled = "private_segment_buffer" in original.user_sgprs
        return pointer // LANES if is_scaled else pointer

    def _built_in(self, name: str) -> Iterator[Cell]:
        shape, state = self._launch.geometry, self._wave.state
        group = coordinates_of(int(state["workgroup"]), shape.groups)
        block = [
            min(b, size - n * b) for b, size, n in zip(shape.block, shape.size, group, strict=True)
        ]
        if name != "threadIdx":
            chosen = {"blockIdx": group, "blockDim": block, "gridDim": shape.groups}[name]
            yield [np.array(chosen, "<u4").tobytes()]
            return
        for lane in self._memory.lanes:
            item = LANES * int(state["index"]) + lane
            ids = np.array(coordinates_of(item, block), "<u4").tobytes()
            yield [ids if item < math.prod(block) else Gap(12, "beyond the workgroup")]
