"""The `coherence` findings between a wave and a host thread, whose accesses have no history.

All that is known of the host is which pinned bytes it has changed. A poll that finds such a change
has an *answer*, and the wave's last write to pinned memory is taken for the flag that asked for it.
"""

from enum import IntEnum
from functools import partial
from typing import Any

import numba

from gcnsim.check.context import CheckContext
from gcnsim.check.log import report
from gcnsim.check.races.accessors import cache_of, is_cached
from gcnsim.check.races.stamps import Stream, View
from gcnsim.check.races.state import order_at, siblings_at
from gcnsim.check.races.static.polls import Poll
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.pinned.accesses import is_coherent, may_be_pinned
from gcnsim.engine.pinned.table import find_span
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Trait, Unit
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at, trailing_zeros
from gcnsim.semantics.state import Access, Wave
from gcnsim.semantics.types import Immediate, Row, i64, u64

_NOT_WRITTEN_BACK = 1 << 62  # in place of the time of a store that is still in the scalar cache
_LANDED, _SCALAR = int(Stream.LANDED), int(Stream.SCALAR)
_MEMORY, _VIEWS = int(View.MEMORY), len(View)

_WRITE = struct_of("site", "address", "time")
_DIALOGUE = struct_of(
    ("invalidations", "i8", _VIEWS),  # the workgroup's, as of the wave's last answer
    "last_read",  # the address of its last read of pinned memory
    "invalidations_then",  # of the cache that could answer that
    ("vector", _WRITE),  # its last vector write to pinned memory
    ("scalar", _WRITE),  # and its last scalar one
    "flag",  # the reporter of the later of those, if an earlier write had not landed by then
    "data",  # that earlier write's site
    "address",  # and its address
)
_dialogue_at = struct_at(numba.from_dtype(_DIALOGUE))


class _Route(IntEnum):
    """The way by which a write goes to memory."""

    VECTOR = 0
    SCALAR = 1
    INTO_SCALAR_CACHE = 2


@compiled
def _overtakes(wave: Wave, table: int, dialogue: Any, earlier: Any, over: int) -> bool:
    """Say whether the current write can land before an earlier one to the same array."""
    address = wave.pinned_address
    if not earlier.site or earlier.time <= over or earlier.address == address:
        return False
    dialogue.data, dialogue.address = earlier.site, earlier.address
    return find_span(table, earlier.address) == find_span(table, address)


@helper
def start_dialogue(state: Row) -> None:
    dialogue = _dialogue_at(address_of(state))
    dialogue.vector.site = dialogue.scalar.site = dialogue.flag = dialogue.last_read = 0
    for view in range(_VIEWS):
        dialogue.invalidations[view] = 0


@helper
def count_invalidation(order: Row, view: Immediate) -> None:
    siblings_at(order_at(address_of(order)).siblings).invalidations[view] += 1


@helper
def write_back_to_host(order: Row, state: Row) -> None:
    store = _dialogue_at(address_of(state)).scalar
    store.time = min(store.time, order_at(address_of(order)).time)


@helper
def tell_host(
    wave: Wave,
    order_state: Row,
    state: Row,
    reporter: Immediate,
    table: Immediate,
    site: Immediate,
    route: Immediate,
) -> None:
    if not wave.pinned_lanes:
        return
    order, dialogue = order_at(address_of(order_state)), _dialogue_at(address_of(state))
    is_early = _overtakes(wave, table, dialogue, dialogue.vector, order.over[_LANDED])
    is_early = is_early or _overtakes(wave, table, dialogue, dialogue.scalar, order.over[_SCALAR])
    dialogue.flag = reporter if is_early else 0
    own = dialogue.vector if route == _Route.VECTOR else dialogue.scalar
    dialogue.last_read = 0
    own.site, own.address = site, wave.pinned_address
    own.time = _NOT_WRITTEN_BACK if route == _Route.INTO_SCALAR_CACHE else order.time


@helper
def hear_host(
    wave: Wave, order: Row, state: Row, reporter: Immediate, view: Immediate, polls: Immediate
) -> None:
    """Follow a read, which the cache `view` may answer."""
    if not wave.pinned_lanes:
        return
    dialogue = _dialogue_at(address_of(state))
    counts = siblings_at(order_at(address_of(order)).siblings).invalidations
    # A read that only repeats the last is a poll too, even if its code does not show that.
    repeats = dialogue.last_read == wave.pinned_address
    is_poll = polls != 0 or (repeats and dialogue.invalidations_then == counts[view])
    dialogue.last_read, dialogue.invalidations_then = wave.pinned_address, counts[view]
    if not wave.fresh_lanes:
        return
    if view != _MEMORY and (is_poll or counts[view] == dialogue.invalidations[view]):
        address = wave.addresses[trailing_zeros(wave.fresh_lanes)]
        report(wave, reporter, i64(is_poll), u64(0), address)
    if is_poll:
        if dialogue.flag:
            report(wave, dialogue.flag, dialogue.data, u64(0), dialogue.address)
        dialogue.flag = 0
        for each in range(_VIEWS):
            dialogue.invalidations[each] = counts[each]


class HostDialogue:
    """Adds the micro-ops of these checks, also to a tool's code. `order` is the wave's ORDER."""

    def __init__(self, context: CheckContext, table: int, order: int) -> None:
        self._log, self._table = context.log, table
        self._caches = context.config.processor.caches
        self._states = order, context.space.reserve(_DIALOGUE.itemsize)

    def enter(self, out: Emitter) -> None:
        out.emit("start_dialogue", self._states[1])

    def observe(self, out: Emitter, site: Site, poll: Poll | None) -> None:
        instruction = site.instruction
        if instruction.invalidates:
            out.emit("count_invalidation", self._states[0], cache_of(instruction))
        if Trait.WRITE_BACK in instruction.traits and instruction.unit is Unit.SMEM:
            out.emit("write_back_to_host", *self._states)
        for number, access in enumerate(filter(may_be_pinned, out.accesses)):
            with out.after(access.move):
                if access.kind is Access.READ or poll:
                    is_load = access.kind is Access.READ
                    self._hear(out, site, poll, is_load and is_cached(site, poll))
                elif not number:
                    self._tell(out, site, access.kind is Access.WRITE)

    def _hear(self, out: Emitter, site: Site, poll: Poll | None, may_hit: bool) -> None:
        reporter = self._log.reporter(site, partial(self._explain_stale, site, poll))
        view = cache_of(site.instruction) if may_hit else View.MEMORY
        out.emit("hear_host", *self._states, reporter, view, bool(poll))

    def _tell(self, out: Emitter, site: Site, is_store: bool) -> None:
        route = _Route.SCALAR if site.instruction.unit is Unit.SMEM else _Route.VECTOR
        if route is _Route.SCALAR and is_store and not is_coherent(site.instruction):
            route = _Route.INTO_SCALAR_CACHE
        reporter = self._log.reporter(site, partial(self._explain_early, site))
        number = self._log.number_of(site)
        out.emit("tell_host", *self._states, reporter, self._table, number, route)

    def _explain_stale(
        self, load: Site, poll: Poll | None, polls: int, address: int
    ) -> Explanation:
        caches, name = self._caches, load.instruction.mnemonic
        is_scalar = load.instruction.unit is Unit.SMEM
        cache = "the scalar cache" if is_scalar else "L1"
        bypass, invalidate = caches.bypass_for(is_scalar), caches.invalidate_for(is_scalar)
        if polls:
            summary = f"{name} waits for what the host writes, and can hit in {cache} for ever"
            fix = f"{bypass} on the load, or {invalidate} in the loop"
            culprit = Mention("at", poll.site) if poll else None
            return Explanation("coherence", summary, (), fix, address, culprit)
        summary = f"{name} can hit in {cache}, which does not see what the host wrote"
        fix = f"{invalidate} after the host's answer has come, or {bypass} on the load"
        return Explanation("coherence", summary, (), fix, address)

    def _explain_early(self, flag: Site, number: int, address: int) -> Explanation:
        data = self._log.site(number)
        summary = (
            f"{flag.instruction.mnemonic} signals to the host"
            f" while {data.instruction.mnemonic} may be on its way"
        )
        is_scalar = data.instruction.unit is Unit.SMEM
        wait = "s_dcache_wb and s_waitcnt lgkmcnt(0)" if is_scalar else "s_waitcnt vmcnt(0)"
        mentions = [Mention("earlier", data)]
        return Explanation("coherence", summary, mentions, f"{wait} before it", address)
