"""The format of translated code.

Each micro-op is linked into a record, which is a header and then one 64-bit word for each
of its handler's results and parameters. A word below WAVE_LIMIT is an offset into the wave; any
other is the host address of a constant. A result is always in the wave. An `Immediate`
parameter's word is its value.
"""

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.state import LONGEST_RECORD, Wave
from gcnsim.semantics.types import Type

HEADER = struct_of(
    "handler",  # the C function `next record = handler(wave, record)`
    ("size", "i2"),  # of the record, in bytes
    ("retires", "i2"),  # 1 in the last record of an instruction
    ("chain_size", "i2"),  # bytes of it and the rest of its chain
    ("chain_retires", "i2"),  # instructions that end in it and the rest of its chain
    "then",  # the following record's handler, if the two are chained
)
WORD_BYTES = 8
WAVE_LIMIT = 1 << 20


class Chain(NamedTuple):
    """The rest of a chain, after some record: the next handler, its bytes and its instructions."""

    then: int
    size: int
    retires: int


UNCHAINED = Chain(0, 0, 0)


@functools.cache
def operand_types(handler: Handler) -> list[Type]:
    """Return the type of each word of the handler's records."""
    results = [] if handler.shape is Shape.HELPER else handler.results
    return [*results, *(kind for kind in handler.parameters.values() if kind is not Wave)]


@functools.cache
def record_size(handler: Handler) -> int:
    return HEADER.itemsize + WORD_BYTES * len(operand_types(handler))


def pack_record(
    handler: Handler,
    address: int,
    words: Sequence[int],
    retires: bool = False,
    chain: Chain = UNCHAINED,
) -> bytes:
    assert len(words) == len(operand_types(handler)), handler.name
    size = record_size(handler)
    assert size <= LONGEST_RECORD, handler.name
    header = address, size, retires, size + chain.size, retires + chain.retires, chain.then
    return struct.pack(f"<q4hq{len(words)}q", *header, *words)
