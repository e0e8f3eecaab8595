"""A variable of the source, or a part of one: its type, and where each lane has its bytes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from gcnsim.codeobject.dwarf.data_types import DataType, Form, array_of, pointer_to
from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.storage import TYPES, Storage, Value
from gcnsim.errors import Error
from gcnsim.semantics.state import PRIVATE_APERTURE, SHARED_APERTURE

_KINDS = {"signed": "i", "unsigned": "u", "float": "f", "bool": "u", "pointer": "u"}
_SPACES = {"flat": StorageSpace.GLOBAL, "lds": StorageSpace.LDS, "scratch": StorageSpace.SCRATCH}
_COMPONENTS = {name: n for n, name in enumerate("xyzw")} | {f"s{n:x}": n for n in range(16)}
INACTIVE = "unknown in an inactive lane"


class Gap(NamedTuple):
    """Bytes that cannot be known."""

    size: int
    reason: str


Part = ByteSpan | bytes | Gap
Cell = Sequence[Part]  # one lane's bytes, in order


class LaneMemory(Protocol):
    """What an object needs of a paused wave. `WaveView` provides it."""

    @property
    def active(self) -> int: ...
    @property
    def lanes(self) -> Sequence[int]: ...
    def bytes_of(self, span: ByteSpan) -> bytes: ...
    def span_at(self, space: StorageSpace, address: int, size: int, lane: int) -> ByteSpan: ...
    def storage_of(self, spans: Sequence[ByteSpan], dtype: np.dtype[Any]) -> Storage: ...


def _size_of(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else part.size


def _cut(cell: Cell, start: int, size: int) -> Iterator[Part]:
    for part in cell:
        first, end = max(start, 0), min(start + size, _size_of(part))
        if first < end and isinstance(part, bytes):
            yield part[first:end]
        elif first < end and isinstance(part, ByteSpan):
            yield ByteSpan(part.space, part.offset + first, end - first)
        elif first < end and isinstance(part, Gap):
            yield part._replace(size=end - first)
        start -= _size_of(part)


def _number_type(dtype: np.dtype[Any]) -> DataType:
    forms: dict[str, Form] = {"i": "signed", "u": "unsigned", "f": "float", "b": "bool"}
    form = "bfloat" if dtype == TYPES["bf16"] else forms.get(dtype.kind, "opaque")
    return DataType(form, dtype.itemsize)


def dtype_of(kind: DataType) -> np.dtype[Any] | None:
    """Return the NumPy type of a number, or of the numbers in an array."""
    if kind.form == "array":
        return dtype_of(kind.element)
    if kind.form == "bfloat":
        return TYPES["bf16"]
    return TYPES.get(f"{_KINDS[kind.form]}{8 * kind.size}") if kind.form in _KINDS else None


@dataclass(frozen=True)
class SourceObject:
    """`cells` has one for each of the memory's `lanes`, or only one if all lanes share it."""

    name: str
    type: DataType
    cells: Sequence[Cell]
    memory: LaneMemory
    bits: range | None = None  # of a bit field

    @classmethod
    def of_storage(cls, name: str, storage: Storage, memory: LaneMemory) -> "SourceObject":
        """See an array in memory that all lanes share as one of the source."""
        kind = array_of(_number_type(storage.dtype), storage.size // storage.dtype.itemsize)
        return cls(name, kind, [storage.spans()], memory)

    @property
    def by_lane(self) -> bool:
        return len(self.cells) > 1

    def in_lane(self, lane: int) -> "SourceObject":
        return replace(self, cells=[self.cells[lane if self.by_lane else 0]])

    def has_member(self, name: str) -> bool:
        kind = self.type.element if self.type.form == "pointer" else self.type
        if kind.form == "structure":  # any other name is a wrong member, unless it is a type's
            return name not in TYPES or any(each.name == name for each in kind.members)
        return kind.is_vector and name in _COMPONENTS

    def member(self, name: str) -> "SourceObject":
        if self.type.form == "pointer":
            return self.element(Value(0)).member(name)
        if self.type.is_vector:
            return self.element(Value(_COMPONENTS[name]))
        for member in self.type.members:
            if member.name == name:
                size = -(-member.bits.stop // 8) if member.bits else member.type.size
                cells = [[*_cut(cell, member.offset, size)] for cell in self.cells]
                return SourceObject(
                    f"{self.name}.{name}", member.type, cells, self.memory, member.bits
                )
        names = ", ".join(member.name for member in self.type.members)
        raise Error(f"{self.name} has no member {name}; it has {names}")

    def element(self, index: Value) -> "SourceObject":
        """Index an array or a pointer. Each lane may have an index of its own."""
        inner, count = self.type.element, self.type.count
        if not inner.size:
            raise Error(f"{self.name} points at {inner.name or 'a type'}, which has no size")

        def in_array(cell: Cell, n: int, _: int) -> Cell:
            if not 0 <= n < count:
                raise Error(f"{self.name} has no element {n}: they go from 0 to {count - 1}")
            return [*_cut(cell, n * inner.size, inner.size)]

        def pointed_at(cell: Cell, n: int, lane: int) -> Cell:
            address = int.from_bytes(self._bytes_in(cell), "little") + n * inner.size
            return [self.memory.span_at(_SPACES[self.type.space], address, inner.size, lane)]

        is_array = self.type.form == "array"
        cells = self._for_each_lane(in_array if is_array else pointed_at, index, inner.size)
        return SourceObject(f"{self.name}[...]", inner, cells, self.memory)

    def referent(self) -> "SourceObject":
        """Follow a reference. Lanes in which it is not yet bound have a gap."""

        def follow(cell: Cell, _: int, lane: int) -> Cell:
            address = int.from_bytes(self._bytes_in(cell), "little")
            try:
                return [self.memory.span_at(_SPACES[self.type.space], address, inner.size, lane)]
            except Error:
                return [Gap(inner.size, "a reference to no memory")]

        inner = self.type.element
        return replace(self, type=inner, cells=self._for_each_lane(follow, Value(0), inner.size))

    def as_array(self, buffer: Storage) -> "Storage | SourceObject":
        """See the buffer that this points at, in the source's type if that has another size."""
        inner = self.type.element
        if inner.size in (0, buffer.dtype.itemsize) and inner.form != "structure":
            return buffer
        kind = array_of(inner, buffer.size // max(inner.size, 1))
        return replace(self, type=kind, cells=[[ByteSpan(buffer.space, buffer.offset, kind.size)]])

    def as_type(self, name: str) -> "SourceObject":
        """Reinterpret the same bytes, as `Storage.as_type` does."""
        dtype = Storage(StorageSpace.GLOBAL, 0, self.type.size, TYPES["u8"]).as_type(name).dtype
        kind, count = _number_type(dtype), self.type.size // dtype.itemsize
        return replace(self, type=kind if count == 1 else array_of(kind, count), bits=None)

    def moved(self, distance: Value) -> "SourceObject":
        """Add to a pointer, or to the address of an array."""
        if self.type.form == "array":
            return self.element(Value(0)).address().moved(distance)
        size, step = self.type.size, self.type.element.size or 1

        def add(cell: Cell, n: int, _: int) -> Cell:
            address = int.from_bytes(self._bytes_in(cell), "little") + n * step
            return [(address % 256**size).to_bytes(size, "little")]

        return replace(self, cells=self._for_each_lane(add, distance, size))

    def address(self) -> "SourceObject":
        """Return a flat pointer to it, as `&` does."""

        def flat(cell: Cell) -> Cell:
            if cell and isinstance(cell[0], Gap):
                return [Gap(8, cell[0].reason)]
            own = replace(self, cells=[cell]).storage()
            apertures = {StorageSpace.LDS: SHARED_APERTURE, StorageSpace.SCRATCH: PRIVATE_APERTURE}
            return [(apertures.get(own.space, 0) + own.offset).to_bytes(8, "little")]

        return SourceObject(
            f"&{self.name}", pointer_to(self.type), [*map(flat, self.cells)], self.memory
        )

    def storage(self) -> Storage:
        """Return the memory that it lies in, which must be at one address for all lanes."""
        spans = []
        for cell in self.cells:
            match cell:
                case [ByteSpan() as span] if span.space is not StorageSpace.REGISTERS:
                    spans.append(span)
                case _:
                    self._bytes_in(cell)  # which may give a better reason
                    raise Error(f"{self.name} is not in memory here")
        fallback = TYPES["u8" if self.type.size % 4 else "u32"]
        return self.memory.storage_of(spans, dtype_of(self.type) or fallback)

    def gap(self) -> str | None:
        """Say why a number cannot be known, if this is one lane's."""
        try:
            self._bytes_in(self.cells[0])
        except _Unknown as unknown:
            return unknown.reason
        return None

    def whole_gap(self) -> str | None:
        """Say why no part of it can be known, if this is one lane's."""
        gaps = [part for part in self.cells[0] if isinstance(part, Gap)]
        reasons = [gap.reason for gap in gaps] if len(gaps) == len(self.cells[0]) else []
        return INACTIVE if INACTIVE in reasons else next(iter(reasons), None)

    def plain(self) -> Any:
        """Return a number or an array, or a dict for a structure and a list for an array of them.

        If each lane has a value, that is the first axis, and lanes without one are masked.
        """
        if self.type.form == "structure":
            return {each.name: self.member(each.name).plain() for each in self.type.members}
        if self.type.form == "array" and dtype_of(self.type) is None:
            return [self.element(Value(n)).plain() for n in range(self.type.count)]
        return self.value().plain()

    def value(self) -> Value:
        """Read a number or an array of them. Only an inactive lane's may be unknown."""
        if (dtype := dtype_of(self.type)) is None:
            raise Error(f"{self.name} is no number, nor an array of numbers")
        found: dict[int, bytes] = {}
        for lane, cell in enumerate(self.cells):
            try:
                found[lane] = self._number_in(cell)
            except Error:
                if not self.by_lane or self.memory.active >> lane & 1:
                    raise
        if not found:
            raise NoActiveLane(f"no lane is active, so {self.name} has no value")
        # An unknown lane takes a known one's value, on which arithmetic cannot fail alone.
        data = b"".join(found.get(n) or found[min(found)] for n in range(len(self.cells)))
        numbers = np.ravel(Storage(StorageSpace.GLOBAL, 0, len(data), dtype).decode(data))
        array = numbers.reshape(len(self.cells), *_shape_of(self.type))
        array = array[..., :3] if self.type.is_vector and self.type.count == 3 else array
        if not self.by_lane:
            return Value(array[0])
        return Value(array, by_lane=True, known=sum(1 << lane for lane in found))

    def _number_in(self, cell: Cell) -> bytes:
        data = self._bytes_in(cell)
        if not self.bits:
            return data
        width = len(self.bits)
        number = int.from_bytes(data, "little") >> self.bits.start & (1 << width) - 1
        number -= (number >> width - 1 << width) * (self.type.form == "signed")
        return (number % (1 << 8 * self.type.size)).to_bytes(self.type.size, "little")

    def _bytes_in(self, cell: Cell) -> bytes:
        data = b""
        for part in cell:
            if isinstance(part, Gap):
                raise _Unknown(self.name, part.reason)
            data += self.memory.bytes_of(part) if isinstance(part, ByteSpan) else part
        return data

    def _for_each_lane(
        self, make: Callable[[Cell, int, int], Cell], index: Value, size: int
    ) -> list[Cell]:
        """Make a cell from each lane's cell and index. Where that fails, the lane has a gap."""
        if np.asarray(index.data).dtype.kind == "f" or np.ndim(index.data) > index.by_lane:
            raise Error("an index is a whole number")
        lanes = self.memory.lanes
        lanes = lanes if self.by_lane or index.by_lane else lanes[:1]
        cells: list[Cell] = []
        for lane in lanes:
            try:
                if not index.known >> lane & 1:
                    raise _Unknown(self.name, INACTIVE)
                n = int(index.data[lane] if index.by_lane else index.data)
                cells.append(make(self.cells[lane if self.by_lane else 0], n, lane))
            except _Unknown as unknown:
                cells.append([Gap(size, unknown.reason)])
            except Error as error:
                if len(lanes) == 1 or self.memory.active >> lane & 1:
                    raise Error(f"in lane {lane}, {error}" if lanes[1:] else str(error)) from None
                cells.append([Gap(size, INACTIVE)])
        return cells


class NoActiveLane(Error):
    """The error of asking for a value that only active lanes have, while none is."""


class _Unknown(Error):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} is {reason}")
        self.reason = reason


def _shape_of(kind: DataType) -> tuple[int, ...]:
    if kind.form != "array":
        return ()
    return kind.size // kind.element.size if kind.element.size else 0, *_shape_of(kind.element)
