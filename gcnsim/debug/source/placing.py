"""Works out from a variable's DWARF location where each lane has its bytes.

LLVM describes one lane, so a VGPR stands for that lane's dword of it. What the description leaves
in doubt becomes a gap, and never a guess.
"""

import operator
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass

from gcnsim.codeobject.dwarf.data_types import DataType
from gcnsim.codeobject.dwarf.variables import DwarfOperation, VariableLocation
from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.source.objects import INACTIVE, Cell, Gap, LaneMemory, Part
from gcnsim.engine.emitter import WaveConfig, is_vector
from gcnsim.errors import Error
from gcnsim.isa import Register

OPTIMISED_OUT = "optimised out"
_UNREADABLE = "in a kind of location that gcnsim does not read"
# DWARF's numbers, from LLVM's guide to AMDGPU: the first of each run, its file and its registers.
_REGISTERS = [(32, "s", range(64)), (1088, "s", range(64, 106))]
_REGISTERS += [(2560, "v", range(256)), (3072, "a", range(256))]
# The low bits of these results depend only on the low bits of the operands.
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add, "minus": operator.sub, "mul": operator.mul,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "shl": lambda a, b: a << min(b, 64),
}  # fmt: skip


def register_numbered(number: int) -> Register | None:
    for first, file, indices in _REGISTERS:
        if 0 <= number - first < len(indices):
            return Register(file, indices[number - first])
    return None


class _NoValue(Exception):
    """Carries the reason for a gap."""


@dataclass(frozen=True, kw_only=True)
class FrameState:
    """What the locations of one function's variables refer to."""

    memory: LaneMemory
    config: WaveConfig
    image_base: int
    frame_base: int | str  # an offset in each lane's scratch, or the reason why there is none
    has_registers: bool  # a caller's may have been overwritten
    doubtful: Container[Register] = ()

    def cells(self, placement: VariableLocation | None, kind: DataType) -> list[Cell]:
        if not placement or placement.operations is None:
            return [[Gap(kind.size, _UNREADABLE if placement else OPTIMISED_OUT)]]
        pieces = [*_pieces(placement.operations, kind.size)]
        is_shared = [each.name for each in placement.operations] == ["addr"]
        return [
            [self._part(*piece, kind, bool(placement.tag), lane) for piece in pieces]
            for lane in self.memory.lanes[: 1 if is_shared else None]
        ]

    def _part(
        self,
        operations: Sequence[DwarfOperation],
        size: int,
        kind: DataType,
        is_tagged: bool,
        lane: int,
    ) -> Part:
        try:
            match operations:
                case []:
                    raise _NoValue(OPTIMISED_OUT)
                case [("addr", (address,))]:
                    return ByteSpan(StorageSpace.GLOBAL, self.image_base + address, size)
                case [("fbreg", (offset,)), *rest]:
                    return self._in_frame(offset, rest, size, lane)
                case [("regx", (number,))]:
                    return self._in_register(number, size, kind, lane)
                case [("bregx", (number, 0))] if is_tagged:  # the tag made LLVM write it so
                    return self._in_register(number, size, kind, lane)
                case [("implicit_value", (data,))] if len(data) >= size:
                    self._require_active(lane)
                    return bytes(data[:size])
                case [*steps, ("stack_value", _)] if size <= 8:
                    number = self._computed(steps, size, kind, lane)
                    return (number % (1 << 8 * size)).to_bytes(size, "little")
            raise _NoValue(_UNREADABLE)
        except _NoValue as reason:
            return Gap(size, str(reason))

    def _in_frame(
        self, offset: int, rest: Sequence[DwarfOperation], size: int, lane: int
    ) -> ByteSpan:
        if isinstance(self.frame_base, str):
            raise _NoValue(self.frame_base)
        address, memory = self.frame_base + offset, self.memory
        try:
            match rest:
                case [("plus_uconst", (more,))]:
                    address += more
                case [("deref", _)]:  # a structure that its caller holds
                    slot = memory.span_at(StorageSpace.SCRATCH, address, 4, lane)
                    address = int.from_bytes(memory.bytes_of(slot), "little")
                case [_, *_]:
                    raise _NoValue(_UNREADABLE)
            return memory.span_at(StorageSpace.SCRATCH, address, size, lane)
        except Error:
            self._require_active(lane)
            raise _NoValue("outside the lane's scratch") from None

    def _in_register(self, number: int, size: int, kind: DataType, lane: int) -> ByteSpan:
        register = register_numbered(number)
        place = register and self.config.place(register)
        # A bool in an SGPR may be a mask of lanes, or one value for all.
        if not place or size > 4 or (kind.form == "bool" and not is_vector(register)):
            raise _NoValue(_UNREADABLE)
        if register in self.doubtful:
            raise _NoValue(f"{OPTIMISED_OUT}, or in {register}, which may count something else")
        if not self.has_registers:
            raise _NoValue("in a register that the call did not save")
        self._require_active(lane)
        return ByteSpan(StorageSpace.REGISTERS, place + 4 * lane * is_vector(register), size)

    def _require_active(self, lane: int) -> None:
        """An inactive lane is elsewhere in the code, where the variable may have another place."""
        if not self.memory.active >> lane & 1:
            raise _NoValue(INACTIVE)

    def _computed(
        self, steps: Sequence[DwarfOperation], size: int, kind: DataType, lane: int
    ) -> int:
        self._require_active(lane)
        stack: list[int] = []
        for name, operands in steps:
            if name.startswith("lit"):
                stack.append(int(name.removeprefix("lit")))
            elif name.startswith("const") and len(operands) == 1:
                stack.append(operands[0])
            elif name == "bregx" and size <= 4 and kind.form != "float":
                span = self._in_register(operands[0], 4, kind, lane)
                stack.append(int.from_bytes(self.memory.bytes_of(span), "little") + operands[1])
            elif name == "plus_uconst" and stack:
                stack[-1] += operands[0]
            elif name == "not" and stack:
                stack[-1] = ~stack[-1]
            elif name in _ARITHMETIC and stack[1:]:
                stack[-2:] = [_ARITHMETIC[name](stack[-2], stack[-1] % 2**64)]
            else:
                raise _NoValue(_UNREADABLE)
        if not stack:
            raise _NoValue(_UNREADABLE)
        return stack[-1]


def _pieces(
    operations: Sequence[DwarfOperation], size: int
) -> Iterator[tuple[list[DwarfOperation], int]]:
    """Split a location into pieces with their sizes. One without operations is missing."""
    own: list[DwarfOperation] = []
    for each in operations:
        if each.name == "piece":
            yield own, min(each.operands[0], size)
            own, size = [], max(size - each.operands[0], 0)
        else:
            own.append(each)
    if size:
        yield own, size
