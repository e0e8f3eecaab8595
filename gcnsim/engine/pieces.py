"""Where among an instruction's steps each of its memory accesses has been located."""

from collections.abc import Iterator
from typing import NamedTuple

from gcnsim.engine.emitter import Emitter, Word
from gcnsim.semantics.types import Immediate

# The steps after which `wave.pointers` holds the host address of each lane's access.
LOCATORS = {f"check_{space}" for space in ("global", "private", "buffer", "lds", "flat", "scalar")}


class Piece(NamedTuple):
    """One access of a memory instruction. Wide and paired ones make several."""

    following: int  # the index of the step after its locator
    access: Word
    size: Word  # a scalar operand


def pieces(out: Emitter) -> Iterator[Piece]:
    for index, (handler, words) in enumerate(out.steps):
        if handler.name in LOCATORS:
            named = dict(zip(list(handler.parameters)[1:], words, strict=True))
            size = named["size"]
            if handler.parameters["size"] is Immediate and isinstance(size, int):
                size = out.constant(size)
            yield Piece(index + 1, named["access"], size)
