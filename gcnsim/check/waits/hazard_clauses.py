"""Follows a wave's clause of adjacent accesses, which must survive a replay after an XNACK."""

from typing import Any

import numba

from gcnsim.check.log import report
from gcnsim.check.waits.counters import NONE, first_common, is_load, use_at
from gcnsim.check.waits.hazard import history_at
from gcnsim.engine.raw_memory import struct_of
from gcnsim.rules.clauses import WINDOW
from gcnsim.rules.waits import Queue
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, u64

CLAUSE = struct_of(
    "end",  # the history's clock after the clause's last access
    "is_scalar",  # whether its accesses are scalar or vector
    "length",  # how many it has
    ("uses", "i8", WINDOW),  # a ring of the addresses of their USEs
    ("sites", "i8", WINDOW),  # a ring of their sites
)
_clause_at = struct_at(numba.from_dtype(CLAUSE))


@helper
def start_clauses(state: Row) -> None:
    _clause_at(address_of(state)).length = 0


@compiled
def _conflict(clause: Any) -> tuple[int, int]:
    """Return a slot that the clause writes and reads, and the ring index of an access to blame."""
    first, last = max(clause.length - WINDOW, 0), clause.length - 1
    has_loaded = False
    for n in range(first, last):
        earlier = use_at(clause.uses[n % WINDOW])
        has_loaded |= is_load(earlier)
    for writer in range(first, last + 1 if has_loaded else first):
        for reader in range(first, writer + 1):  # the `waitcnt` check covers a later reader
            written, read = clause.uses[writer % WINDOW], clause.uses[reader % WINDOW]
            slot = first_common(use_at(written).writes, use_at(read).reads)
            if slot != NONE:
                return slot, min(reader, last - 1) % WINDOW
    return NONE, 0


@helper
def join_clause(
    wave: Wave, state: Row, history: Row, use: Immediate, reporter: Immediate, site: Immediate
) -> None:
    """Add an access to the wave's clause, after the access has taken its wait state."""
    clause, clock = _clause_at(address_of(state)), history_at(address_of(history)).clock
    is_scalar = use_at(use).queue == Queue.SCALAR
    if clause.end != clock - 1 or clause.is_scalar != is_scalar:
        clause.length = 0
    clause.end, clause.is_scalar = clock, is_scalar
    clause.uses[clause.length % WINDOW], clause.sites[clause.length % WINDOW] = use, site
    clause.length += 1
    slot, place = _conflict(clause)
    if slot != NONE:
        report(wave, reporter, clause.sites[place], u64(0), slot)
        clause.uses[0], clause.sites[0], clause.length = use, site, 1
