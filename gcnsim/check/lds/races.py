"""The `lds-race` check: two waves access the same bytes, and nothing orders them."""

import functools

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.lds import order
from gcnsim.check.lds import history
from gcnsim.check.lds.idioms import Idioms
from gcnsim.check.log import Explanation, Site
from gcnsim.check.spaces import REACH_LDS, MemoryStep, memory_steps
from gcnsim.check.waits.waitcnt import counts_of, queue_of
from gcnsim.check.waits.counters import Queue
from gcnsim.engine.emitter import Emitter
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
        name, steps = instruction.mnemonic, list(memory_steps(out.micro_ops))
        in_lds = [step for step in steps if step.checked_by in REACH_LDS]
        for step in reversed(in_lds):
            self._access(out, Site(out.pc, instruction), step)
        counter = _COUNTERS.get(queue_of(instruction))
        if counter is not None and not is_skipped(instruction, out.mode):
            with out.inserting_at(0):  # once, however many accesses it makes
                out.emit("count_operation", self._state, counter)
        if any(step.access is Access.ATOMIC for step in steps):
            out.emit("synchronise", self._state, bool(in_lds), bool(instruction.destinations))
        if name == "s_waitcnt":
            out.emit("await_operations", self._state, *counts_of(instruction, out.config))
        if name in ("s_barrier", "s_endpgm"):
            with out.inserting_at(0):
                out.emit("arrive", self._state, name == "s_endpgm")
        if name == "s_barrier":
            out.emit("depart", self._state)

    def _access(self, out: Emitter, site: Site, step: MemoryStep) -> None:
        handler, words = out.micro_ops[step.position]
        reporter = self._context.log.reporter(site, functools.partial(self._explain, site, step))
        flags = self._context.log.number_of(site) << history.SITE_SHIFT
        flags |= history.TRANSFER if _is_transfer(site) else 0
        if step.access is Access.ATOMIC:
            swaps = handler.name.startswith(("atomic_swap", "atomic_cmpst"))
            flags |= history.ATOMIC | (history.LOCK if swaps and site.instruction.destinations else 0)
        with out.inserting_at(step.position):
            if step.access is not Access.READ:
                flags |= history.WRITES
                out.emit("note_lds_write", self._state, words[0], step.size, flags, reporter)
            elif self._idioms.is_poll(site):
                out.emit("note_lds_poll", self._state)
            else:
                flags |= history.ATOMIC if self._idioms.precedes_swap(site) else 0
                out.emit("note_lds_read", self._state, step.size, flags, reporter)

    def _explain(self, site: Site, step: MemoryStep, other: int, detail: int) -> Explanation:
        offset = detail >> history.SITE_SHIFT
        did = "read" if not detail & history.WRITES else "updated" if detail & history.ATOMIC else "wrote"
        return Explanation(
            "lds-race",
            f"{site.instruction.mnemonic} {step.verb} LDS at offset {offset},"
            f" which wave {detail & history.WAVE_MASK} {did}, and nothing orders the two",
            ("other", self._context.log.site(other)),
            _fix(site, self._context.log.site(other)),
        )
