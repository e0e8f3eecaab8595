"""The steps of the `waitcnt` and `hazard` checks. Both follow every instruction, so they share one.

What a step needs to know of its instruction is packed once, and kept from launch to launch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gcnsim.check.hazard import (
    HISTORY,
    check_spacing,
    explain_hazard,
    forget_history,
    history_at,
    idle,
    packed_spacing,
    spacing_at,
)
from gcnsim.check.hazard_clauses import CLAUSE, explain_clause
from gcnsim.check.hazard_rules import wait_states_of
from gcnsim.check.log import Explanation, Site
from gcnsim.check.register_grant import Displaced, displaced_operands, is_skipped
from gcnsim.check.scope import Scope
from gcnsim.check.waitcnt import (
    WAITCNT,
    check_use,
    counts_of,
    explain_waitcnt,
    loads_into_lds,
    packed_use,
    queue_of,
)
from gcnsim.check.waitcnt_counters import (
    FIRST_SGPR_SLOT,
    LOADS_BYTES,
    Queue,
    count_access,
    forget_loads,
    loads_at,
    use_at,
    wait,
)
from gcnsim.engine.emitter import Chip, Emitter
from gcnsim.engine.observer import Observer
from gcnsim.isa import EXEC, Instruction, Register
from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.handlers import procedure, scalar
from gcnsim.semantics.primitives import address_of
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, u32, u64

_Explain = Callable[[Instruction, Site, int, Chip], Explanation]


@procedure
def start_waits(loads: Row, history: Row) -> None:
    forget_loads(loads_at(address_of(loads)))
    forget_history(history_at(address_of(history)))


@procedure
def issue(
    wave: Wave,
    loads: Row,
    history: Row,
    use: Immediate,
    spacing: Immediate,
    question: Immediate,
    site: Immediate,
    lanes: u64,
) -> None:
    check_spacing(wave, history_at(address_of(history)), spacing_at(spacing), question, site)
    check_use(wave, loads_at(address_of(loads)), use_at(use), question, lanes)


@procedure
def issue_access(
    wave: Wave,
    loads: Row,
    history: Row,
    use: Immediate,
    spacing: Immediate,
    question: Immediate,
    site: Immediate,
    lanes: u64,
) -> None:
    check_spacing(wave, history_at(address_of(history)), spacing_at(spacing), question, site)
    check_use(wave, loads_at(address_of(loads)), use_at(use), question, lanes)
    count_access(loads_at(address_of(loads)), use_at(use), site, lanes)


@procedure
def issue_waitcnt(loads: Row, history: Row, vmcnt: Immediate, lgkmcnt: Immediate) -> None:
    idle(history_at(address_of(history)), 1)
    wait(loads_at(address_of(loads)), vmcnt, lgkmcnt)


@procedure
def issue_nop(state: Row, wait_states: Immediate) -> None:
    history = history_at(address_of(state))
    idle(history, wait_states)
    history.last_nop, history.last_nop_end = wait_states, history.clock


@scalar
def selected_lane(lane: u32) -> u64:
    return lane_bit(lane & 63)


@scalar
def first_lane(exec_mask: u64) -> u64:
    return exec_mask & ~(exec_mask - u64(1)) if exec_mask else lane_bit(0)


class _Packed(NamedTuple):
    memory: np.ndarray
    use: int  # addresses in it
    spacing: int


@functools.lru_cache(maxsize=1 << 15)
def _packed(instruction: Instruction, chip: Chip, displaced: frozenset[Register]) -> _Packed:
    use = packed_use(instruction, chip, displaced)
    memory = np.frombuffer(use + packed_spacing(instruction, chip, displaced), np.uint8)
    address = memory.ctypes.data
    return _Packed(memory, address, address + len(use))


class WaitcntAndHazard(Observer):
    def __init__(self, scope: Scope) -> None:
        self._chip, self._log = scope.chip, scope.log
        self._loads = scope.space.reserve(LOADS_BYTES + HISTORY.itemsize)
        self._history = self._loads + LOADS_BYTES
        self._clause = scope.space.reserve(CLAUSE.itemsize) if scope.xnack else None
        self._in_use: list[_Packed] = []  # the cache may drop them

    def enter(self, out: Emitter) -> None:
        out.emit("start_waits", self._loads, self._history)
        if self._clause is not None:
            out.emit("start_clauses", self._clause)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        name, site = instruction.mnemonic, Site(out.pc, instruction)
        if name == "s_nop":
            with out.inserting_at(0):
                out.emit("issue_nop", self._history, wait_states_of(instruction))
        elif name == "s_waitcnt":
            with out.inserting_at(0):
                out.emit("issue_waitcnt", self._loads, self._history, *counts_of(instruction))
        else:
            question = self._ask(site, explain_hazard)
            if queue_of(instruction):
                self._follow_lds(out, instruction, question)
            self._issue(out, site, question)

    def _issue(self, out: Emitter, site: Site, question: int) -> None:
        instruction, skipped = site.instruction, is_skipped(out, site.instruction)
        displaced = list(displaced_operands(out, instruction))
        unused = frozenset(dword for operand in displaced for dword in operand.register.dwords())
        packed = _packed(instruction, self._chip, instruction.writes if skipped else unused)
        self._in_use.append(packed)
        queue, number = Queue.NONE if skipped else queue_of(instruction), self._log.number_of(site)
        with out.inserting_at(0):
            lanes = out.constant(0) if skipped else _lanes(out, instruction)
            for operand in displaced:
                self._check_displaced(out, operand, question, lanes)
            words = self._loads, self._history, packed.use, packed.spacing, question, number, lanes
            out.emit("issue_access" if queue else "issue", *words)
            if self._clause is not None and queue not in (Queue.NONE, Queue.LDS):
                question = self._ask(site, explain_clause)
                out.emit("join_clause", self._clause, self._history, packed.use, question, number)

    def _check_displaced(self, out: Emitter, operand: Displaced, question: int, lanes: int) -> None:
        register, chip = operand.register, self._chip
        first, size = (0, chip.vgpr_count)
        if register.file == "s":
            first, size = FIRST_SGPR_SLOT, chip.sgpr_count
        slots = first + register.index, operand.displacement(out), register.count, first + size
        out.emit("check_displaced_use", self._loads, question, lanes, *slots, operand.is_write)

    def _follow_lds(self, out: Emitter, instruction: Instruction, question: int) -> None:
        """A load into LDS is awaited by address, so these steps come where addresses are known."""
        for index, (handler, words) in reversed(list(enumerate(out.steps))):
            if handler.name not in ("check_lds", "check_flat"):
                continue
            with out.inserting_at(index + 1):
                if loads_into_lds(instruction):
                    out.emit("note_lds_destination", self._loads)
                elif queue_of(instruction) is not Queue.MEMORY:
                    out.emit("check_lds_use", self._loads, question, *words[-2:])

    def _ask(self, site: Site, explain_other: _Explain) -> int:
        """A question whose answers are of `waitcnt` if they are marked so."""

        def explain(other: int, detail: int) -> Explanation:
            chosen = explain_waitcnt if other & WAITCNT else explain_other
            return chosen(site.instruction, self._log.site(other & ~WAITCNT), detail, self._chip)

        return self._log.ask(site, explain)


def _lanes(out: Emitter, instruction: Instruction) -> int:
    """The mask of the lanes in which the instruction uses its registers."""
    name = instruction.mnemonic
    if name.startswith(("s_", "v_mfma")):
        return out.constant(-1)
    if name in ("v_readlane_b32", "v_writelane_b32"):
        return out.compute("selected_lane", out.scalar(instruction.operands["src1"]))
    if name == "v_readfirstlane_b32":
        return out.compute("first_lane", out.scalar(EXEC))
    return out.scalar(EXEC)
