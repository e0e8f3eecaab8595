"""Where among an instruction's steps each of its memory accesses has been located."""

from collections.abc import Iterator
from typing import NamedTuple

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import Word
from gcnsim.semantics.types import Immediate

# The steps after which `wave.pointers` holds the host address of each lane's access.
LOCATORS = {f"check_{space}" for space in ("global", "private", "buffer", "lds", "flat", "scalar")}


class Piece(NamedTuple):
    """One access of a memory instruction. Wide and paired ones make several."""

    following: int  # the index of the step after its locator
    access: Word
    size: Word  # a scalar operand


def pieces(out: Emitter) -> Iterator[Piece]:
    for index, step in enumerate(out.micro_ops):
        if step.handler.name in LOCATORS:
            size = step.named_words["size"]
            if step.handler.parameters["size"] is Immediate and isinstance(size, int):
                size = out.constant(size)
            yield Piece(index + 1, step.named_words["access"], size)
