"""The `lds-race` finding: two waves access the same bytes, and nothing orders them."""

import functools

import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.lds import order
from gcnsim.check.lds.history import (
    ATOMIC,
    LOCK,
    SITE_SHIFT,
    TRANSFER,
    WAVE_MASK,
    WRITES,
    history_bytes,
)
from gcnsim.check.lds.idioms import Idioms
from gcnsim.check.log import Explanation, Site
from gcnsim.check.spaces import REACH_LDS, MemoryStep, memory_steps
from gcnsim.check.waits.waitcnt import counts_of, queue_of
from gcnsim.check.waits.waitcnt_counters import Queue
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction
from gcnsim.semantics.state import Access

_COUNTERS = {Queue.LDS: order.LGKM, Queue.FLAT: order.LGKM, Queue.MEMORY: order.VM}


def _is_transfer(site: Site) -> bool:
    """Whether an instruction that reaches LDS moves data between it and memory."""
    return queue_of(site.instruction) is Queue.MEMORY


def _fix(*sites: Site) -> str:
    """Which of two accesses should come first is not known, so the wait serves both."""
    transfers = [site.instruction.mnemonic for site in sites if _is_transfer(site)]
    counts = ["vmcnt(0)"] * bool(transfers) + ["lgkmcnt(0)"] * (len(transfers) < len(sites))
    reason = f": {transfers[0]} counts on vmcnt, not on lgkmcnt" if transfers else ""
    return f"s_waitcnt {' '.join(counts)} and then s_barrier between them{reason}"


class LdsRaces(Observer):
    def __init__(self, context: CheckContext) -> None:
        self._context, self._idioms = context, Idioms(context)
        self._possible = context.waves_per_group > 1 and context.lds_size > 0
        self._state = context.space.reserve(order.WAVE_BYTES)
        self._group_bytes = history_bytes(context.lds_size, context.waves_per_group)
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
            out.emit("await_operations", self._state, *counts_of(instruction))
        if name in ("s_barrier", "s_endpgm"):
            with out.inserting_at(0):
                out.emit("arrive", self._state, name == "s_endpgm")
        if name == "s_barrier":
            out.emit("depart", self._state)

    def _access(self, out: Emitter, site: Site, step: MemoryStep) -> None:
        handler, words = out.micro_ops[step.position]
        question = self._context.log.ask(site, functools.partial(self._explain, site, step))
        flags = self._context.log.number_of(site) << SITE_SHIFT
        flags |= TRANSFER if _is_transfer(site) else 0
        if step.access is Access.ATOMIC:
            swaps = handler.name.startswith(("atomic_swap", "atomic_cmpst"))
            flags |= ATOMIC | (LOCK if swaps and site.instruction.destinations else 0)
        with out.inserting_at(step.position):
            if step.access is not Access.READ:
                flags |= WRITES
                out.emit("note_lds_write", self._state, words[0], step.size, flags, question)
            elif self._idioms.is_poll(site):
                out.emit("note_lds_poll", self._state)
            else:
                flags |= ATOMIC if self._idioms.precedes_swap(site) else 0
                out.emit("note_lds_read", self._state, step.size, flags, question)

    def _explain(self, site: Site, step: MemoryStep, other: int, detail: int) -> Explanation:
        offset = detail >> SITE_SHIFT
        did = "read" if not detail & WRITES else "updated" if detail & ATOMIC else "wrote"
        return Explanation(
            "lds-race",
            f"{site.instruction.mnemonic} {step.verb} LDS at offset {offset},"
            f" which wave {detail & WAVE_MASK} {did}, and nothing orders the two",
            ("other", self._context.log.site(other)),
            _fix(site, self._context.log.site(other)),
        )
