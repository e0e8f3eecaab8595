"""The compiled loop that runs one wave's records.

A chain runs only if all of it fits in the wave's turn. Otherwise its records run one at a time, so
that neither chains nor the second tier change the order in which waves do things.
"""

import numba

from gcnsim.engine.records import HEADER, WORD_BYTES
from gcnsim.semantics.primitives import address_of, call, compiled, load, store, struct_at
from gcnsim.semantics.state import STOP, Wave, offset_of
from gcnsim.semantics.types import i64

_LONE_RECORD = offset_of("lone_record")
_header_at = struct_at(numba.from_dtype(HEADER))


@compiled
def _run_alone(wave: Wave, record: int) -> int:
    """Run a record without the rest of its chain. Threads share it, so a copy is unchained."""
    size, copy = _header_at(record).size, address_of(wave) + _LONE_RECORD
    offset = 0
    while offset < size:
        store(i64, copy + offset, load(i64, record + offset))
        offset += WORD_BYTES
    _header_at(copy).then = 0
    following = call(_header_at(copy).alone, address_of(wave), copy)
    wave.last_record = record
    return record + size if following == copy + size else following


@compiled
def execute(wave: Wave, budget: int, anchor: int) -> int:
    """Run until the wave stops, reaches the record `anchor` or has run `budget` instructions."""
    following, left = wave.record, budget
    while left > 0:
        record, header = following, _header_at(following)
        passes_anchor = anchor != STOP and record < anchor < record + header.chain_size
        if left <= header.chain_retires or passes_anchor:
            following = _run_alone(wave, record)
        else:
            following = call(header.handler, address_of(wave), record)
        last = _header_at(wave.last_record)
        left -= header.chain_retires - last.chain_retires + last.retires
        if following == STOP:
            following = wave.last_record + last.size
            break
        if following == anchor:
            break
    wave.record = following
    return budget - left
