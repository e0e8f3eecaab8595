"""A module's code objects in device memory, each loaded when something first needs it."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gcnsim.analysis.allocator import Allocator, allocator_in
from gcnsim.codeobject import CodeObject, KernelInfo, Segment, Symbol, Target
from gcnsim.codeobject.dwarf.lines import Line
from gcnsim.codeobject.instrumentation import Copies
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.buffers import Buffer
from gcnsim.isa.layouts import LONGEST_INSTRUCTION

_PAGE = 4096


class Image:
    """One code object in device memory."""

    def __init__(self, code: CodeObject, base: int | None) -> None:
        self.code = code
        end = max((segment.end for segment in code.segments), default=0)
        self.memory = np.zeros(-(-end // _PAGE) * _PAGE, np.uint8)
        self.base = base or HOST_ARRAYS.place_code(self.memory, _PAGE)
        self.initial = memoryview(b"")
        self.imports: list[Image] = []
        self.buffers = [self._buffer(segment) for segment in code.segments]

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.code)

    def _buffer(self, segment: Segment) -> Buffer:
        array = self.memory[segment.address :][: segment.size]
        array.flags.writeable = segment.writable
        kind = "code" if segment.executable else "data" if segment.writable else "constants"
        return Buffer(f"the {kind} of {self.code.origin}", self.base + segment.address, array)

    def point_at_managed_variables(self) -> None:
        """Fill in the pointer to each `__managed__` variable, as HIP's runtime does."""
        for pointer, storage in _managed(self.code).items():
            place = slice(pointer.address, pointer.address + pointer.size)
            address = (self.base + storage.address).to_bytes(pointer.size, "little")
            self.initial[place] = self.memory.data[place] = address

    def reachable_code(self) -> Iterator[CodeObject]:
        """Yield the image's own object, and all that it refers to, directly or not."""
        images = [self]
        for image in images:
            yield image.code
            images += [other for other in image.imports if other not in images]

    def buffer_at(self, address: int) -> Buffer | None:
        """Return the segment that holds an address of the object."""
        index = bisect_right(self.buffers, self.base + address, key=lambda each: each.address)
        found = self.buffers[index - 1] if index else None
        return found if found and self.base + address < found.end else None

    def is_writable(self, address: int) -> bool:
        return (buffer := self.buffer_at(address)) is not None and buffer.writable

    @cached_property
    def unnamed_variables(self) -> list[Symbol]:
        """The variables of ROCm's device libraries, whose names it strips."""
        return [each for each in variables(self.code) if each.name.startswith("__unnamed_")]

    @cached_property
    def relocated(self) -> list[int]:
        """The addresses of the pointers that the loader has filled in, in order."""
        return sorted(each.address for each in self.code.relocations if each.kind.endswith("64"))

    @cached_property
    def last_lines(self) -> dict[str, int]:
        """The last line that has code in each source file, by the file's name."""
        lines = sorted(self.code.lines.within(0, self.memory.size), key=lambda line: line.number)
        return {str(line).rpartition(":")[0]: line.number for line in lines}

    @property
    def loaded(self) -> np.ndarray:
        """The bytes of `memory` as they were loaded."""
        return np.frombuffer(self.initial, np.uint8)

    def has_changed(self, start: int, end: int) -> bool:
        """Say whether a launch, or the user, has changed some of these bytes since the loading."""
        return not np.array_equal(self.memory[start:end], self.loaded[start:end])

    def reset(self) -> None:
        """Undo every change since the loading."""
        for part in self.changed_parts():
            self.memory[part] = self.loaded[part]

    def take_changes(self, other: "Image") -> None:
        """Make the changes that another image of this object has had, at whatever address."""
        for part in other.changed_parts():
            self.memory[part] = other.memory[part]
            for at in self.relocated:
                if part.start <= at < part.stop and not other.has_changed(at, at + 8):
                    self.memory[at : at + 8] = self.loaded[at : at + 8]

    def changed_parts(self) -> list[slice]:
        return [part for part in self._mutable if self.has_changed(part.start, part.stop)]

    @cached_property
    def _mutable(self) -> list[slice]:
        """The writable segments, and the constants, which the host may set."""
        parts = [slice(each.address, each.end) for each in self.code.segments if each.writable]
        constants = (each for each in variables(self.code) if not self.is_writable(each.address))
        for symbol in sorted(constants, key=lambda each: each.address):
            start, end = symbol.address, symbol.address + symbol.size
            if parts and 0 <= start - parts[-1].stop < _PAGE:  # one look serves for neighbours
                start = parts.pop().start
            parts.append(slice(start, end))
        return parts


class LoadedKernel(NamedTuple):
    """A kernel in device memory, with the target settings that it runs under."""

    info: KernelInfo
    target: Target
    image: Image

    @property
    def entry(self) -> int:
        """The device address of its first instruction."""
        return self.image.base + self.info.entry


class Images:
    """The loader of a module's code objects, which resolves symbols between them."""

    def __init__(
        self, objects: Sequence[CodeObject], symbols: Mapping[str, Buffer] | None = None
    ) -> None:
        self.objects = objects
        self.symbols = symbols or {}  # the variables that the host defines
        self.bases: dict[CodeObject, int] = {}  # for those that must be loaded at some address
        self.allocator = Allocator()  # of the objects that are loaded
        self._loaded: dict[CodeObject, Image] = {}
        self._code: list[tuple[int, int, memoryview]] = []  # each executable segment
        self._lock = threading.RLock()

    @property
    def loaded(self) -> list[Image]:
        with self._lock:
            return list(self._loaded.values())

    def load(self, code: CodeObject) -> Image:
        with self._lock:
            if code not in self._loaded:
                before = dict(self._loaded), list(self._code), self.allocator
                # Registered first, because two objects may refer to each other.
                image = self._loaded[code] = Image(code, self.bases.get(code))
                try:
                    image.initial = code.image(image.base, partial(self._import, image))
                    self.allocator |= allocator_in(code, image.base, image.initial)
                except BaseException:
                    self._loaded, self._code, self.allocator = before
                    raise
                image.point_at_managed_variables()
                for segment in code.segments:
                    stored = slice(segment.address, segment.address + len(segment.data))
                    image.memory[stored] = image.initial[stored]
                    if segment.executable:
                        span = image.base + stored.start, image.base + stored.stop
                        self._code.append((*span, image.initial[stored]))
            return self._loaded[code]

    def unload(self, code: CodeObject) -> None:
        with self._lock:
            self.objects = [each for each in self.objects if each is not code]
            if image := self._loaded.pop(code, None):
                inside = range(image.base, image.base + image.memory.size)
                self._code = [each for each in self._code if each[0] not in inside]
                kept = (each for each in self.allocator.functions if each.code.start not in inside)
                self.allocator = replace(self.allocator, functions=tuple(kept))

    def holding(self, address: int) -> Image | None:
        return next((i for i in self.loaded if 0 <= address - i.base < i.memory.size), None)

    def fetch(self, pc: int) -> bytes:
        """Return the code at `pc`. The zeros that pad a segment are none, though they decode."""
        for start, end, code in self._code:
            if start <= pc < end:
                return bytes(code[pc - start : pc - start + LONGEST_INSTRUCTION])
        return b""

    def original_pc(self, pc: int) -> int:
        """Return where an instruction was before it was instrumented. That code is still there."""
        image = self.holding(pc)
        return image.base + image.copies.original_of(pc - image.base) if image else pc

    def is_inserted(self, pc: int) -> bool:
        image = self.holding(pc)
        return image is not None and image.copies.is_inserted(pc - image.base)

    def line_at(self, pc: int) -> Line | None:
        """Return the source line of the instruction at `pc`, if it has one."""
        if not (image := self.holding(pc)):
            return None
        return next(image.code.lines.within(pc - image.base, pc - image.base + 1), None)

    def _import(self, importer: Image, name: str) -> int | None:
        for code in self.objects:
            if (symbol := code.symbols.get(name)) and symbol.exported:
                image = self.load(code)
                if image not in importer.imports:
                    importer.imports.append(image)
                return image.base + symbol.address
        return self.symbols[name].pointer if name in self.symbols else None


def imports(code: CodeObject) -> set[str]:
    """Return the symbols that an object uses, and does not define."""
    return {each.symbol for each in code.relocations if each.symbol_address is None} - {""}


def variables(code: CodeObject) -> Iterator[Symbol]:
    for symbol in code.symbols.values():
        if symbol.kind == "object" and symbol.size and not symbol.name.endswith(".kd"):
            yield symbol


def declared_variables(code: CodeObject) -> Iterator[Symbol]:
    """Yield the variables as the source has them: a `__managed__` one's name is for its value."""
    managed = _managed(code)
    storage = set(managed.values())
    for symbol in variables(code):
        if symbol not in storage:
            yield replace(managed[symbol], name=symbol.name) if symbol in managed else symbol


def _managed(code: CodeObject) -> dict[Symbol, Symbol]:
    """For `__managed__ int x`, clang makes a null pointer `x` and a value `x.managed`."""
    return {
        pointer: storage
        for pointer in variables(code)
        if pointer.size == 8 and (storage := code.symbols.get(f"{pointer.name}.managed"))
    }
