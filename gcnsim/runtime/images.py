"""A module's code objects in device memory, each loaded when something first needs it."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from gcnsim.codeobject import CodeObject, Segment, Symbol
from gcnsim.codeobject.instrumentation import Copies
from gcnsim.errors import LaunchError
from gcnsim.runtime import address_space
from gcnsim.runtime.memory import Buffer, Memory
from gcnsim.runtime.names import numbered, resolve_name

_PAGE = 4096
_LONGEST_INSTRUCTION = 8


class Image:
    def __init__(self, code: CodeObject, base: int | None) -> None:
        self.code = code
        end = max((segment.end for segment in code.segments), default=0)
        self.memory = np.zeros(-(-end // _PAGE) * _PAGE, np.uint8)
        self.base = base or address_space.place(self.memory, _PAGE)
        self.initial = memoryview(b"")
        self.imports: list[Image] = []
        self._buffers = [self._buffer(segment) for segment in code.segments]

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.code)

    def buffers(self) -> Sequence[Buffer]:
        return self._buffers

    def _buffer(self, segment: Segment) -> Buffer:
        array = self.memory[segment.address :][: segment.size]
        array.flags.writeable = segment.writable
        kind = "code" if segment.executable else "data" if segment.writable else "constants"
        return Buffer(f"the {kind} of {self.code.origin}", self.base + segment.address, array)

    def reachable_code(self) -> Iterator[CodeObject]:
        """Its own object, and all that it refers to, directly or not."""
        images = [self]
        for image in images:
            yield image.code
            images += [other for other in image.imports if other not in images]

    def is_writable(self, symbol: Symbol) -> bool:
        return any(
            segment.writable and 0 <= symbol.address - segment.address < segment.size
            for segment in self.code.segments
        )


class Images:
    def __init__(self, objects: Sequence[CodeObject]) -> None:
        self.objects = objects
        self.bases: dict[CodeObject, int] = {}  # for those that must be loaded at some address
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
                before = dict(self._loaded), list(self._code)
                # Registered first, because two objects may refer to each other.
                image = self._loaded[code] = Image(code, self.bases.get(code))
                try:
                    image.initial = code.image(image.base, partial(self._import, image))
                except BaseException:
                    self._loaded, self._code = before
                    raise
                for segment in code.segments:
                    stored = slice(segment.address, segment.address + len(segment.data))
                    image.memory[stored] = image.initial[stored]
                    if segment.executable:
                        span = image.base + stored.start, image.base + stored.stop
                        self._code.append((*span, image.initial[stored]))
            return self._loaded[code]

    def holding(self, address: int) -> Image | None:
        return next((i for i in self.loaded if 0 <= address - i.base < i.memory.size), None)

    def fetch(self, pc: int) -> bytes:
        """The zeros that fill up a segment are no code, though they would decode without end."""
        for start, end, code in self._code:
            if start <= pc < end:
                return bytes(code[pc - start : pc - start + _LONGEST_INSTRUCTION])
        return b""

    def original_pc(self, pc: int) -> int:
        """Where an instruction was before it was instrumented. The old code is still there."""
        image = self.holding(pc)
        return image.base + image.copies.original_of(pc - image.base) if image else pc

    def _import(self, importer: Image, name: str) -> int | None:
        for code in self.objects:
            if (symbol := code.symbols.get(name)) and symbol.exported:
                image = self.load(code)
                if image not in importer.imports:
                    importer.imports.append(image)
                return image.base + symbol.address
        return None


def variables(code: CodeObject) -> Iterator[Symbol]:
    for symbol in code.symbols.values():
        if symbol.kind == "object" and symbol.size and not symbol.name.endswith(".kd"):
            yield symbol


class Globals(Mapping[str, np.ndarray]):
    """Device variables by name, each as an array of its bytes that is live and can be written.

    Assigning to a name stores an array, a NumPy scalar or bytes of exactly the variable's size.
    """

    def __init__(self, images: Images, memory: Memory | None = None) -> None:
        self._images, self._memory = images, memory

    @cached_property
    def _symbols(self) -> dict[str, tuple[CodeObject, Symbol]]:
        return numbered(
            (s.name, (code, s)) for code in self._images.objects for s in variables(code)
        )

    def __getitem__(self, name: str) -> np.ndarray:
        code, symbol = self._symbols[resolve_name("global", name, self._symbols)]
        image = self._images.load(code)
        address = image.base + symbol.address
        as_run = self._memory.view(address, symbol.size) if self._memory else None
        return image.memory[symbol.address :][: symbol.size] if as_run is None else as_run

    def __setitem__(self, name: str, value: np.ndarray | np.generic | bytes) -> None:
        if not isinstance(value, np.ndarray | np.generic | bytes):
            raise LaunchError(f"give {name} a value of known size, such as np.int32(1)")
        data, variable = value if isinstance(value, bytes) else value.tobytes(), self[name]
        if len(data) != variable.size:
            raise LaunchError(f"{name} has {variable.size} bytes, and the value has {len(data)}")
        variable[:] = np.frombuffer(data, np.uint8)

    def __iter__(self) -> Iterator[str]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)
