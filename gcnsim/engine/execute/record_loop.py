"""The compiled loop that runs one wave's records."""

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
    for offset in range(0, size, WORD_BYTES):
        store(i64, copy + offset, load(i64, record + offset))
    _header_at(copy).then = 0
    call(_header_at(copy).handler, address_of(wave), copy)
    return record + size


@compiled
def execute(wave: Wave, budget: int, anchor: int) -> int:
    """Run until the wave stops, reaches the record `anchor` or has run `budget` instructions."""
    following, left = wave.record, budget
    while left > 0:
        record = following
        header = _header_at(record)
        passes_anchor = anchor != STOP and record < anchor < record + header.chain_size
        if (left <= header.chain_retires or passes_anchor) and header.then:
            left -= header.retires
            following = _run_alone(wave, record)
        else:
            left -= header.chain_retires
            following = call(header.handler, address_of(wave), record)
        if following == STOP:
            wave.stopped_at, following = record, record + header.size
            break
        if following == anchor:
            break
    wave.record = following
    return budget - left
