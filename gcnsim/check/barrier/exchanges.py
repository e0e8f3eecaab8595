"""Recognises a loop in which the lanes of each wave share data through LDS with each other alone.

rocSPARSE gives a row to each group of lanes, which broadcast its entries between two barriers. The
groups leave that loop at different times. That is harmless, since a wave's lanes run in step.

Each access to LDS in a loop is sampled once, when a wave first makes it.
"""

from typing import Any

import numba

from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, clear, compiled, struct_at
from gcnsim.semantics.state import LANES, Wave, context_at
from gcnsim.semantics.types import Immediate, Row

_GRAIN = 32  # bytes of LDS to a bit
_WORDS = 32  # of each set of bits
_EXCHANGE = struct_of(
    "broadcasts",  # whether neighbouring lanes have read one address
    ("sampled", "u8", _WORDS),  # a bit for each site
    ("read", "u8", _WORDS),
    ("written", "u8", _WORDS),
)
EXCHANGE_BYTES = _EXCHANGE.itemsize
exchange_at = struct_at(numba.from_dtype(_EXCHANGE))


@compiled
def _add(bits: Any, number: int) -> bool:
    """Set a bit, and return whether it was clear."""
    word, bit = (number >> 6) % _WORDS, lane_bit(number & 63)
    was_clear = not bits[word] & bit
    bits[word] |= bit
    return was_clear


@compiled
def start_exchange(address: int) -> None:
    clear(address, EXCHANGE_BYTES)


@helper
def sample_exchange(
    wave: Wave, state: Row, site: Immediate, writes: Immediate, aperture: Immediate
) -> None:
    exchange, previous = exchange_at(address_of(state)), -1
    if wave.lanes and _add(exchange.sampled, site):
        for lane in range(LANES):
            address = wave.addresses[lane] - aperture
            if has_lane(wave.lanes, lane) and 0 <= address < context_at(wave.context).lds_size:
                _add(exchange.written if writes else exchange.read, address // _GRAIN)
                exchange.broadcasts |= address == previous and not writes
                previous = address


@compiled
def reads_only_its_own(exchange: Any) -> bool:
    for word in range(_WORDS):  # noqa: SIM110, as numba compiles no generator
        if exchange.read[word] & ~exchange.written[word]:
            return False
    return True
