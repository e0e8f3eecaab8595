"""Finding an instruction's memory accesses among its steps."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from gcnsim.engine.emitter import Step
from gcnsim.semantics.state import Access

_MOVES = re.compile(r"(?P<verb>load|store|atomic)_(\w+_)?(?P<sign>[biuf])(?P<bits>\d+)")
_VERBS = {"load": Access.READ, "store": Access.WRITE, "atomic": Access.ATOMIC}


class Space(IntEnum):
    GLOBAL = 0
    LDS = 1
    ANY = 2


_CHECKED_BY = {"check_global": Space.GLOBAL, "check_lds": Space.LDS}


class MemoryStep(NamedTuple):
    """A step that moves data through `wave.pointers`."""

    position: int
    checked_by: str
    access: Access
    size: int  # bytes a lane
    signed: bool

    @property
    def space(self) -> Space:
        return _CHECKED_BY.get(self.checked_by, Space.ANY)


def memory_steps(steps: Sequence[Step]) -> Iterator[MemoryStep]:
    checked_by = ""
    for position, (handler, _) in enumerate(steps):
        if handler.name.startswith("check_"):
            checked_by = handler.name
        elif match := _MOVES.fullmatch(handler.name):
            size, signed = int(match["bits"]) // 8, match["sign"] == "i"
            yield MemoryStep(position, checked_by, _VERBS[match["verb"]], size, signed)
        elif handler.name == "count_lanes":
            yield MemoryStep(position, checked_by, Access.ATOMIC, 4, False)
