"""The format of translated code.

Each micro-op is linked into a record, which is a header and then one 64-bit word for each
of its handler's results and parameters. A word below WAVE_LIMIT is an offset into the wave; any
other is the host address of a constant. A result is always in the wave. An `Immediate`
parameter's word is its value.

The records of a block are a *chain*: each handler jumps straight to the next. One that returns to
the record loop, at the chain's end or before, leaves its record in `wave.last_record`.
"""

import functools
from array import array
from collections.abc import Sequence

from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.state import LONGEST_RECORD, Wave
from gcnsim.semantics.types import Type

HEADER = struct_of(
    "handler",  # the C function `next record = handler(wave, record)`, which may do later ones too
    "then",  # the following record's handler, or 0 at the end of a chain
    "alone",  # the function that does this record and no other
    ("size", "i2"),  # of the record, in bytes
    ("retires", "i1"),  # 1 in the last record of an instruction
    ("chain_retires", "i1"),  # instructions that end in it and the rest of its chain
    ("chain_size", "i4"),  # bytes of it and the rest of its chain
)
WORD_BYTES = 8
WAVE_LIMIT = 1 << 20


@functools.cache
def operand_types(handler: Handler) -> list[Type]:
    """Return the type of each word of the handler's records."""
    results = [] if handler.shape is Shape.HELPER else handler.results
    return [*results, *(kind for kind in handler.parameters.values() if kind is not Wave)]


@functools.cache
def record_size(handler: Handler) -> int:
    size = HEADER.itemsize + WORD_BYTES * len(operand_types(handler))
    assert size <= LONGEST_RECORD, handler.name
    return size


def header_words(
    code: int, then: int, size: int, retires: int, chain_retires: int, chain_size: int
) -> tuple[int, int, int, int]:
    return code, then, code, size | retires << 16 | chain_retires << 24 | chain_size << 32


def pack_record(handler: Handler, address: int, words: Sequence[int]) -> bytes:
    """Pack a record that is in no chain. `address` is that of the handler's machine code."""
    assert len(words) == len(operand_types(handler)), handler.name
    size = record_size(handler)
    return array("q", (*header_words(address, 0, size, 0, 0, size), *words)).tobytes()
