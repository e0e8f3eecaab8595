"""The `lds-race` check: two waves access the same bytes, and nothing orders them."""

import functools

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.lds import history, order
from gcnsim.check.lds.history import ATOMIC, LOCK, SITE_SHIFT, TRANSFER, WAVE_MASK, WRITES
from gcnsim.check.lds.idioms import Idioms
from gcnsim.check.log import VERBS, Explanation, Mention, Site
from gcnsim.check.waits.counters import Queue
from gcnsim.check.waits.waitcnt import counts_of, queue_of
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction
from gcnsim.semantics.state import Access

_COUNTERS = {Queue.LDS: order.LGKM, Queue.FLAT: order.LGKM, Queue.MEMORY: order.VM}


def _is_transfer(site: Site) -> bool:
    """Say whether an instruction that reaches LDS moves data between it and memory."""
    return queue_of(site.instruction) is Queue.MEMORY


def _fix(*sites: Site) -> str:
    """Suggest a wait that serves both accesses, since either of them may be meant to come first."""
    transfers = [site.instruction.mnemonic for site in sites if _is_transfer(site)]
    counts = ["vmcnt(0)"] * bool(transfers) + ["lgkmcnt(0)"] * (len(transfers) < len(sites))
    reason = f": {transfers[0]} counts on vmcnt, not on lgkmcnt" if transfers else ""
    return f"s_waitcnt {' '.join(counts)} and then s_barrier between them{reason}"


class LdsRaces(Observer):
    """Follows accesses to LDS, and the waits, barriers and atomics that order them."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._idioms = context, Idioms(context)
        self._possible = context.waves_per_group > 1 and context.lds_size > 0
        self._state = context.space.reserve(order.WAVE_BYTES)
        self._group_bytes = history.history_bytes(context.lds_size, context.waves_per_group)
        self._groups = np.zeros((), np.int64)
        context.groups.reserve(self._group_bytes, self._groups)

    def enter(self, out: Emitter) -> None:
        if self._possible:
            layout = self._groups.ctypes.data, self._group_bytes, self._context.waves_per_group
            out.emit("start_order", self._state, *layout)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if not self._possible:
            return
        name = instruction.semantic
        in_lds = [access for access in out.accesses if access.may_reach_lds]
        for access in reversed(in_lds):
            self._access(out, Site(out.pc, instruction), access)
        counter = _COUNTERS.get(queue_of(instruction))
        if counter is not None and not is_skipped(instruction, out.mode):
            with out.inserting_at(0):  # once, however many accesses it makes
                out.emit("count_operation", self._state, counter)
        if any(access.kind is Access.ATOMIC for access in out.accesses):
            out.emit("synchronise", self._state, bool(in_lds), bool(instruction.destinations))
        if name == "s_waitcnt":
            out.emit("await_operations", self._state, *counts_of(instruction, out.config))
        if name in ("s_barrier", "s_endpgm"):
            with out.inserting_at(0):
                out.emit("arrive", self._state, name == "s_endpgm")
        if name == "s_barrier":
            out.emit("depart", self._state)

    def _access(self, out: Emitter, site: Site, access: MemoryAccess) -> None:
        reporter = self._context.log.reporter(site, functools.partial(self._explain, site, access))
        flags = self._context.log.number_of(site) << SITE_SHIFT
        flags |= TRANSFER if _is_transfer(site) else 0
        if access.kind is Access.ATOMIC:
            swaps = access.operation in ("swap", "cmpst")
            flags |= ATOMIC | (LOCK if swaps and site.instruction.destinations else 0)
        with out.before(access.move):
            if access.kind is not Access.READ:
                flags |= WRITES
                data = access.move.words[0]  # a store's rows; an atomic's are never read
                out.emit("note_lds_write", self._state, data, access.size, flags, reporter)
            elif self._idioms.is_poll(site):
                out.emit("note_lds_poll", self._state)
            else:
                flags |= ATOMIC if self._idioms.precedes_swap(site) else 0
                out.emit("note_lds_read", self._state, access.size, flags, reporter)

    def _explain(self, site: Site, access: MemoryAccess, other: int, detail: int) -> Explanation:
        offset = detail >> SITE_SHIFT
        did = "read" if not detail & WRITES else "updated" if detail & ATOMIC else "wrote"
        return Explanation(
            "lds-race",
            f"{site.instruction.mnemonic} {VERBS[access.kind]} LDS at offset {offset},"
            f" which wave {detail & WAVE_MASK} {did}, and nothing orders the two",
            [Mention("other", self._context.log.site(other))],
            _fix(site, self._context.log.site(other)),
        )
