"""Finding an instruction's memory accesses among its steps."""

import functools
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from gcnsim.engine.ir import MicroOp
from gcnsim.semantics.handlers import Shape
from gcnsim.semantics.state import Access

_MOVES = re.compile(r"(?P<verb>load|store|atomic)_(\w+_)?(?P<sign>[biuf])(?P<bits>\d+)")
_VERBS = {"load": Access.READ, "store": Access.WRITE, "atomic": Access.ATOMIC}


class Space(IntEnum):
    GLOBAL = 0
    LDS = 1
    ANY = 2


_CHECKED_BY = {"check_global": Space.GLOBAL, "check_lds": Space.LDS}
REACH_LDS = ("check_lds", "check_flat")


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

    @property
    def verb(self) -> str:
        verbs = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "updates"}
        return verbs[self.access]


def memory_steps(steps: Sequence[MicroOp]) -> Iterator[MemoryStep]:
    checked_by = ""
    for position, (handler, _) in enumerate(steps):
        if handler.shape is not Shape.HELPER:
            continue
        if handler.name.startswith("check_"):
            checked_by = handler.name
        elif move := _move_of(handler.name):
            yield MemoryStep(position, checked_by, *move)


@functools.cache
def _move_of(name: str) -> tuple[Access, int, bool] | None:
    if match := _MOVES.fullmatch(name):
        return _VERBS[match["verb"]], int(match["bits"]) // 8, match["sign"] == "i"
    return (Access.ATOMIC, 4, False) if name == "count_lanes" else None
