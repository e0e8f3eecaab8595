"""The steps of the `waitcnt` and `hazard` checks. Both follow every instruction, so they share one.

What a step needs to know of its instruction is packed once, and kept from launch to launch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import numba
import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Site
from gcnsim.check.spaces import REACH_LDS
from gcnsim.check.usage import Displaced, displaced_operands, lanes_used
from gcnsim.check.waits.hazard import (
    HISTORY,
    check_spacing,
    explain_hazard,
    forget_history,
    history_at,
    idle,
    may_be_early,
    packed_spacing,
    spacing_at,
    take_nop,
    take_wait_state,
)
from gcnsim.check.waits.hazard_clauses import CLAUSE, explain_clause
from gcnsim.check.waits.hazard_vccz import StaleVccz
from gcnsim.check.waits.waitcnt import (
    WAITCNT,
    check_use,
    counts_of,
    explain_waitcnt,
    loads_into_lds,
    packed_use,
    queue_of,
)
from gcnsim.check.waits.waitcnt_counters import (
    FIRST_SGPR_SLOT,
    LOADS_BYTES,
    USE,
    Queue,
    count_access,
    forget_loads,
    loads_at,
    may_conflict,
    use_at,
    wait,
)
from gcnsim.engine.codegen.native import function_address
from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction, Register
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, call, compiled, struct_at
from gcnsim.semantics.state import GPR_INDEXING, VSKIP, Wave, wave_at
from gcnsim.semantics.types import Immediate, Row, u64

_Explain = Callable[[Instruction, Site, int, WaveConfig], Explanation]

# A wave's state is this, then its HISTORY, then its loads.
_SUSPECT = np.dtype([("facts", "i8"), ("question", "i8"), ("site", "i8"), ("lanes", "u8")])
_HISTORY, _LOADS = _SUSPECT.itemsize, _SUSPECT.itemsize + HISTORY.itemsize
_SPACING = USE.itemsize  # an instruction's facts are its USE, then its spacing
_suspect_at = struct_at(numba.from_dtype(_SUSPECT))


@helper
def start_waits(state: Row) -> None:
    forget_history(history_at(address_of(state) + _HISTORY))
    forget_loads(loads_at(address_of(state) + _LOADS))


def examine_suspect(wave_address: int, state: int) -> int:
    """A function of its own, so that the path which nearly every instruction takes stays short."""
    wave, suspect = wave_at(wave_address), _suspect_at(state)
    history, loads = history_at(state + _HISTORY), loads_at(state + _LOADS)
    spacing = spacing_at(suspect.facts + _SPACING)
    if may_be_early(history, spacing):
        check_spacing(wave, history, spacing, suspect.question)
    take_wait_state(wave, history, spacing, suspect.site)
    check_use(wave, loads, use_at(suspect.facts), suspect.question, suspect.lanes)
    return 0


@compiled
def _issue(
    wave: Wave, state: int, facts: int, question: int, site: int, lanes: int, examine: int
) -> None:
    history, spacing = history_at(state + _HISTORY), spacing_at(facts + _SPACING)
    if may_be_early(history, spacing) | may_conflict(loads_at(state + _LOADS), use_at(facts)):
        suspect = _suspect_at(state)
        suspect.facts, suspect.question, suspect.site, suspect.lanes = facts, question, site, lanes
        call(examine, address_of(wave), state)
    else:
        take_wait_state(wave, history, spacing, site)


@helper
def issue(
    wave: Wave,
    state: Row,
    facts: Immediate,
    question: Immediate,
    site: Immediate,
    lanes: u64,
    examine: Immediate,
) -> None:
    _issue(wave, address_of(state), facts, question, site, lanes, examine)


@helper
def issue_access(
    wave: Wave,
    state: Row,
    facts: Immediate,
    question: Immediate,
    site: Immediate,
    lanes: u64,
    examine: Immediate,
) -> None:
    _issue(wave, address_of(state), facts, question, site, lanes, examine)
    count_access(loads_at(address_of(state) + _LOADS), use_at(facts), site, lanes)


@helper
def issue_waitcnt(state: Row, vmcnt: Immediate, lgkmcnt: Immediate) -> None:
    idle(history_at(address_of(state) + _HISTORY), 1)
    wait(loads_at(address_of(state) + _LOADS), vmcnt, lgkmcnt)


@helper
def issue_nop(state: Row, operand: Immediate) -> None:
    take_nop(history_at(address_of(state) + _HISTORY), operand)


class _Facts(NamedTuple):
    memory: np.ndarray
    address: int


@functools.lru_cache(maxsize=1 << 15)
def _facts(
    instruction: Instruction, config: WaveConfig, unused: frozenset[Register], mode: int
) -> _Facts:
    data = packed_use(instruction, config, unused) + packed_spacing(instruction, config, mode)
    memory = np.frombuffer(data, np.uint8)
    return _Facts(memory, memory.ctypes.data)


class WaitcntAndHazard(Observer):
    def __init__(self, context: CheckContext) -> None:
        self._config, self._log = context.config, context.log
        self._state = context.space.reserve(_LOADS + LOADS_BYTES)
        self._history, self._loads = self._state + _HISTORY, self._state + _LOADS
        self._examine = function_address(examine_suspect)
        self._clause = context.space.reserve(CLAUSE.itemsize) if context.xnack else None
        self._vccz = StaleVccz(context)
        self._in_use: list[_Facts] = []  # the cache may drop them

    def enter(self, out: Emitter) -> None:
        out.emit("start_waits", self._state)
        self._vccz.enter(out)
        if self._clause is not None:
            out.emit("start_clauses", self._clause)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        name, site = instruction.mnemonic, Site(out.pc, instruction)
        if name == "s_nop":
            with out.inserting_at(0):
                out.emit("issue_nop", self._state, cast(int, instruction.operands["simm16"]))
        elif name == "s_waitcnt":
            with out.inserting_at(0):
                out.emit("issue_waitcnt", self._state, *counts_of(instruction))
        else:
            question = self._ask(site, explain_hazard)
            if queue_of(instruction):
                self._follow_lds(out, instruction, question)
            self._issue(out, site, question)
            self._vccz.observe(out, instruction)

    def _issue(self, out: Emitter, site: Site, question: int) -> None:
        instruction, skipped = site.instruction, is_skipped(site.instruction, out.mode)
        displaced = list(displaced_operands(out, instruction))
        unused = frozenset(dword for operand in displaced for dword in operand.register.dwords())
        mode = out.mode & (GPR_INDEXING | VSKIP)
        facts = _facts(instruction, self._config, instruction.writes if skipped else unused, mode)
        self._in_use.append(facts)
        queue, number = Queue.NONE if skipped else queue_of(instruction), self._log.number_of(site)
        with out.inserting_at(0):
            lanes = out.constant(0) if skipped else lanes_used(out, instruction)
            for operand in displaced:
                self._check_displaced(out, operand, question, lanes)
            words = self._state, facts.address, question, number, lanes, self._examine
            out.emit("issue_access" if queue else "issue", *words)
            if self._clause is not None and queue not in (Queue.NONE, Queue.LDS):
                access = facts.address, self._ask(site, explain_clause), number
                out.emit("join_clause", self._clause, self._history, *access)

    def _check_displaced(self, out: Emitter, operand: Displaced, question: int, lanes: int) -> None:
        register, config = operand.register, self._config
        first, size = 0, config.vgpr_count
        if register.file == "s":
            first, size = FIRST_SGPR_SLOT, config.sgpr_count
        slots = first + register.index, operand.displacement(out), register.count, first + size
        out.emit("judge_displaced_use", self._loads, question, lanes, *slots, operand.is_write)

    def _follow_lds(self, out: Emitter, instruction: Instruction, question: int) -> None:
        """A load into LDS is awaited by address, so these steps come where addresses are known."""
        for index, (handler, words) in reversed(list(enumerate(out.micro_ops))):
            if handler.name not in REACH_LDS:
                continue
            with out.inserting_at(index + 1):
                if loads_into_lds(instruction):
                    out.emit("note_lds_destination", self._loads)
                elif queue_of(instruction) is not Queue.MEMORY:
                    out.emit("judge_lds_use", self._loads, question, *words[-2:])

    def _ask(self, site: Site, explain_other: _Explain) -> int:
        """A question whose answers are of `waitcnt` if they are marked so."""
        return self._log.ask(site, functools.partial(self._explain, site, explain_other))

    def _explain(self, site: Site, explain_other: _Explain, other: int, detail: int) -> Explanation:
        chosen = explain_waitcnt if other & WAITCNT else explain_other
        return chosen(site.instruction, self._log.site(other & ~WAITCNT), detail, self._config)
