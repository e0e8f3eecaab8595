"""Finds the functions of ROCm's device allocator, and the wrappers through which code calls it."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gcnsim import isa
from gcnsim.codeobject import CodeObject

# The allocator's table of size classes starts with these numbers. Both of its entry points read
# that table, which therefore gives their code away where they have no symbol.
_TABLE_START, _TABLE_BYTES = re.compile(re.escape(struct.pack("<2I", 130_054, 129_546))), 512
_WRAPPER = re.compile(r"malloc|free|_Zn[wa]m\w*|_Zd[la]Pv\w*")  # also `new` and `delete`


class AllocatorRole(Enum):
    """The part that a function plays in device malloc."""

    ALLOCATE = auto()
    FREE = auto()
    INTERNAL = auto()  # such as the one that sets the heap up
    WRAPPER = auto()


_ENTRY_POINTS = {"__ockl_dm_alloc": AllocatorRole.ALLOCATE, "__ockl_dm_dealloc": AllocatorRole.FREE}


class AllocatorFunction(NamedTuple):
    """A function of the allocator, or a wrapper, with the device addresses of its code."""

    role: AllocatorRole
    code: range


@dataclass(frozen=True)
class Allocator:
    """The allocator's code in some images. Each code object that calls it has its own copy."""

    functions: tuple[AllocatorFunction, ...] = ()
    is_hidden: bool = False  # some of it is inlined or stripped, so its calls cannot be watched

    def __or__(self, other: "Allocator") -> "Allocator":
        return Allocator(self.functions + other.functions, self.is_hidden or other.is_hidden)

    @property
    def is_watched(self) -> bool:
        return bool(self.functions) and not self.is_hidden

    def function_at(self, pc: int) -> AllocatorFunction | None:
        return next((each for each in self.functions if pc in each.code), None)

    def owns(self, pc: int) -> bool:
        """Say whether an original instruction is the allocator's own. A wrapper's is not."""
        function = self.function_at(pc)
        return function is not None and function.role is not AllocatorRole.WRAPPER


def allocator_in(code: CodeObject, base: int, image: memoryview) -> Allocator:
    """Find the allocator in an object. `image` is the memory that it fills from `base` on."""
    functions = []
    if code.symbols.keys() & _ENTRY_POINTS.keys():
        functions = [
            AllocatorFunction(role, range(base + symbol.address, base + code.end_of(symbol)))
            for symbol in code.symbols.values()
            if symbol.kind == "function" and (role := _role_of(symbol.name))
        ]
    named = Allocator(tuple(functions))
    is_hidden = not all(named.owns(base + pc) for pc in _table_references(code, image))
    return Allocator(named.functions, is_hidden)


def _role_of(symbol: str) -> AllocatorRole | None:
    if symbol.startswith("__ockl_dm_"):
        return _ENTRY_POINTS.get(symbol, AllocatorRole.INTERNAL)
    return AllocatorRole.WRAPPER if _WRAPPER.fullmatch(symbol) else None


def _table_references(code: CodeObject, image: memoryview) -> Iterator[int]:
    """Yield each s_getpc_b64 to whose result the next instruction adds the table's distance."""
    constants = (each for each in code.segments if not each.writable and not each.executable)
    tables = [
        each.address + m.start() for each in constants for m in _TABLE_START.finditer(each.data)
    ]
    for table in tables:
        for text in (each for each in code.segments if each.executable):
            words = np.frombuffer(image, np.int32, len(text.data) // 4, text.address)
            offsets = text.address + 4 * np.arange(1, words.size - 1) + words[2:] - table
            for index in np.flatnonzero((offsets >= 0) & (offsets < _TABLE_BYTES)).tolist():
                if _gets_pc(words[index].tobytes(), code.target.processor):
                    yield text.address + 4 * index


def _gets_pc(word: bytes, processor: str) -> bool:
    try:
        return isa.decode(word, target=processor).semantic == "s_getpc_b64"
    except isa.DecodeError:
        return False


def has_allocator(code: CodeObject) -> bool:
    """Tell whether the object has the allocator under its own symbols."""
    return bool(code.symbols.keys() & _ENTRY_POINTS.keys())


def is_wrapper(symbol: str) -> bool:
    return _role_of(symbol) is AllocatorRole.WRAPPER
