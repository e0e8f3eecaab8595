"""Runs the `waitcnt` and `hazard` checks, which share one micro-op before each instruction.

Only a wave that is *watched* runs it. A watch begins in a block that `lookahead` cannot prove
harmless, and lasts until the wave has no load outstanding and that block's marks have worn off. The
facts that the micro-op needs of its instruction are packed once, and kept from launch to launch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from gcnsim.check.context import CheckContext
from gcnsim.check.usage import Displaced, displaced_operands, lanes_used
from gcnsim.check.waits import counters, hazard, waitcnt
from gcnsim.check.waits.counters import count_access, loads_at, may_conflict, use_at
from gcnsim.check.waits.hazard_clauses import CLAUSE
from gcnsim.check.waits.hazard_vccz import FRESH, StaleVccz
from gcnsim.check.waits.lookahead import Lookahead
from gcnsim.engine.codegen.native import function_address
from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.observer import Block, Observer
from gcnsim.engine.raw_memory import struct_of
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction, Register, Trait, Unit
from gcnsim.rules.clauses import REPLAYED, explain_clause
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.waits import FIRST_SGPR_SLOT, Queue, counts_of, loads_into_lds, queue_of
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, call, compiled, struct_at
from gcnsim.semantics.state import GPR_INDEXING, NEXT, VSKIP, Wave, wave_at
from gcnsim.semantics.types import Flow, Immediate, Row, u32, u64

_Explain = Callable[[Instruction, Site, int, WaveConfig], Explanation]

# A wave's state is the arguments of `examine_suspect`, then its HISTORY, then its loads.
_SUSPECT = struct_of("facts", "reporter", "site", ("lanes", "u8"))
_HISTORY, _LOADS = _SUSPECT.itemsize, _SUSPECT.itemsize + hazard.HISTORY.itemsize
_SPACING = counters.USE.itemsize  # an instruction's facts are its USE, then its spacing
_suspect_at = struct_at(numba.from_dtype(_SUSPECT))


@helper
def start_waits(state: Row, vm_limit: Immediate) -> None:
    loads_at(address_of(state) + _LOADS).vm_limit = vm_limit
    hazard.forget_history(hazard.history_at(address_of(state) + _HISTORY))
    counters.forget_loads(loads_at(address_of(state) + _LOADS))


@helper
def watch(state: Row) -> None:
    history = hazard.history_at(address_of(state) + _HISTORY)
    history.watched_until = history.clock + hazard.REMEMBERED


@helper
def guard_unwatched(state: Row, vccz: u32, careful: Immediate) -> Flow:
    history = hazard.history_at(address_of(state) + _HISTORY)
    if not history.watched_until:
        return NEXT
    is_pending = loads_at(address_of(state) + _LOADS).count or vccz != FRESH
    if is_pending or history.clock < history.watched_until:
        return careful
    hazard.idle(history, hazard.REMEMBERED)  # for the instructions that will now go unseen
    history.watched_until = 0
    return NEXT


def examine_suspect(wave_address: int, state: int) -> int:
    """Check an instruction that failed the quick tests. As a call, it keeps the fast path short."""
    wave, suspect = wave_at(wave_address), _suspect_at(state)
    history, loads = hazard.history_at(state + _HISTORY), loads_at(state + _LOADS)
    spacing = hazard.spacing_at(suspect.facts + _SPACING)
    if hazard.may_be_early(history, spacing):
        hazard.check_spacing(wave, history, spacing, suspect.reporter)
    hazard.take_wait_state(wave, history, spacing, suspect.site)
    waitcnt.check_use(wave, loads, use_at(suspect.facts), suspect.reporter, suspect.lanes)
    return 0


@compiled
def _issue(
    wave: Wave, state: int, facts: int, reporter: int, site: int, lanes: int, examine: int
) -> None:
    """Take an instruction's wait state, and call `examine` if it may be early or meet a load."""
    history, spacing = hazard.history_at(state + _HISTORY), hazard.spacing_at(facts + _SPACING)
    if hazard.may_be_early(history, spacing) | may_conflict(
        loads_at(state + _LOADS), use_at(facts)
    ):
        suspect = _suspect_at(state)
        suspect.facts, suspect.reporter, suspect.site, suspect.lanes = facts, reporter, site, lanes
        call(examine, address_of(wave), state)
    else:
        hazard.take_wait_state(wave, history, spacing, site)


@helper
def issue(
    wave: Wave,
    state: Row,
    facts: Immediate,
    reporter: Immediate,
    site: Immediate,
    lanes: u64,
    examine: Immediate,
) -> None:
    _issue(wave, address_of(state), facts, reporter, site, lanes, examine)


@helper
def issue_access(
    wave: Wave,
    state: Row,
    facts: Immediate,
    reporter: Immediate,
    site: Immediate,
    lanes: u64,
    examine: Immediate,
) -> None:
    """Issue a memory instruction, and add it to the wave's outstanding accesses."""
    _issue(wave, address_of(state), facts, reporter, site, lanes, examine)
    count_access(loads_at(address_of(state) + _LOADS), use_at(facts), site, lanes)


@helper
def issue_waitcnt(state: Row, vmcnt: Immediate, lgkmcnt: Immediate) -> None:
    hazard.idle(hazard.history_at(address_of(state) + _HISTORY), 1)
    counters.wait(loads_at(address_of(state) + _LOADS), vmcnt, lgkmcnt)


@helper
def issue_nop(state: Row, operand: Immediate) -> None:
    hazard.take_nop(hazard.history_at(address_of(state) + _HISTORY), operand)


class _Facts(NamedTuple):
    memory: np.ndarray
    address: int


@functools.lru_cache(maxsize=1 << 15)
def _facts(
    instruction: Instruction, config: WaveConfig, unused: frozenset[Register], mode: int
) -> _Facts:
    use = waitcnt.packed_use(instruction, config, unused)
    memory = np.frombuffer(use + hazard.packed_spacing(instruction, config, mode), np.uint8)
    return _Facts(memory, memory.ctypes.data)


class WaitcntAndHazard(Observer):
    """Follows a wave's outstanding loads and its recent instructions, and checks each next one."""

    def __init__(self, context: CheckContext) -> None:
        self._config, self._log = context.config, context.log
        self._state = context.space.reserve(_LOADS + counters.LOADS_BYTES)
        self._history, self._loads = self._state + _HISTORY, self._state + _LOADS
        self._lookahead = Lookahead(context)
        self._is_watched = False  # the current block
        self._watching: set[Emitter] = set()  # its instructions that begin a watch
        self._clause = context.space.reserve(CLAUSE.itemsize) if context.xnack else None
        self._vccz = StaleVccz(context)
        self._in_use: list[_Facts] = []  # kept alive here, as the cache may drop them

    def enter(self, out: Emitter) -> None:
        out.emit("start_waits", self._state, out.config.processor.wait_counters.limits[0])
        self._vccz.enter(out)
        if self._clause is not None:
            out.emit("start_clauses", self._clause)

    def plan(self, block: Block) -> None:
        first, is_harmless = block[0][0], self._lookahead.is_harmless
        is_unusual = first.mode & (GPR_INDEXING | VSKIP)
        self._watching = {out for out, _ in block if is_unusual or not is_harmless(out.pc)}
        self._is_watched = bool(self._watching or first.failures_of(self))
        if self._watching:
            self._watching.add(first)
        elif not self._is_watched:
            first.guard(self, "guard_unwatched", self._state, self._vccz.state)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if not self._is_watched:
            return
        if out in self._watching:
            with out.inserting_at(0):
                out.emit("watch", self._state)
        name, site = instruction.semantic, Site(out.pc, instruction)
        if name == "s_nop":
            with out.inserting_at(0):
                out.emit("issue_nop", self._state, instruction.simm16)
        elif name == "s_waitcnt":
            with out.inserting_at(0):
                out.emit("issue_waitcnt", self._state, *counts_of(instruction))
        else:
            reporter = self._reporter(site, hazard.explain_hazard)
            if out.accesses:
                self._follow_lds(out, instruction, reporter)
            self._issue(out, site, reporter)
            self._vccz.observe(out, instruction)

    def _issue(self, out: Emitter, site: Site, reporter: int) -> None:
        instruction, skipped = site.instruction, is_skipped(site.instruction, out.mode)
        displaced = list(displaced_operands(out, instruction))
        unused = frozenset(dword for operand in displaced for dword in operand.register.dwords())
        mode = out.mode & (GPR_INDEXING | VSKIP)
        facts = _facts(instruction, self._config, instruction.writes if skipped else unused, mode)
        self._in_use.append(facts)
        queue = Queue.NONE if skipped else queue_of(instruction)
        number = self._log.number_of(site)
        with out.inserting_at(0):
            lanes = out.constant(0) if skipped else lanes_used(out, instruction)
            for operand in displaced:
                self._check_displaced(out, operand, reporter, lanes)
            words = (
                self._state,
                facts.address,
                reporter,
                number,
                lanes,
                function_address(examine_suspect),
            )
            out.emit("issue_access" if queue else "issue", *words)
            if self._clause is not None and queue in REPLAYED:
                access = facts.address, self._reporter(site, explain_clause), number
                out.emit("join_clause", self._clause, self._history, *access)

    def _check_displaced(self, out: Emitter, operand: Displaced, reporter: int, lanes: int) -> None:
        register, config = operand.register, self._config
        first, size = 0, config.vgpr_count
        if register.file == "s":
            first, size = FIRST_SGPR_SLOT, config.sgpr_count
        slots = first + register.index, operand.displacement(out), register.count, first + size
        out.emit("check_displaced_use", self._loads, reporter, lanes, *slots, operand.is_write)

    def _follow_lds(self, out: Emitter, instruction: Instruction, reporter: int) -> None:
        """Follow loads into LDS, which are tracked by address, where addresses are known."""
        for access in (each for each in out.accesses if each.may_reach_lds):
            with out.after(access.translation):
                if loads_into_lds(instruction):
                    out.emit("note_lds_destination", self._loads, 16 if access.size > 4 else 4)
                elif instruction.unit is not Unit.VMEM:
                    out.emit("check_lds_use", self._loads, reporter, access.size, access.kind)
                if Trait.MOSTLY_GLOBAL in instruction.traits:
                    out.emit("recount_if_in_lds", self._loads, bool(instruction.writes))

    def _reporter(self, site: Site, explain_other: _Explain) -> int:
        """Register a reporter for both checks. The WAITCNT bit of a report tells them apart."""
        return self._log.reporter(site, functools.partial(self._explain, site, explain_other))

    def _explain(self, site: Site, explain_other: _Explain, other: int, detail: int) -> Explanation:
        chosen = waitcnt.explain_waitcnt if other & waitcnt.WAITCNT else explain_other
        earlier = self._log.site(other & ~waitcnt.WAITCNT)
        return chosen(site.instruction, earlier, detail, self._config)
