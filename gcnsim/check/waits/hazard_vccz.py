"""Checks the hazard of VCCZ: before gfx10, a write of one half of VCC leaves VCCZ as it was.

No wait helps: it is stale until one instruction writes all of VCC. LLVM's SIInsertWaitcnts knows
one other cause, a scalar load in flight, which ends with gfx7.
"""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Mention, Site, report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import VCC, Flow, Instruction, Register
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, u64

_FRESH = 0  # a wave's state is this, or the number of the site that left VCCZ stale
_HALVES = frozenset(VCC.dwords())


@helper
def note_vccz(state: Row, site: Immediate) -> None:
    state[0] = site


@helper
def check_vccz(wave: Wave, state: Row, reporter: Immediate) -> None:
    if state[0] != _FRESH:
        report(wave, reporter, state[0], u64(0), 0)
        state[0] = _FRESH


def _reads_vccz(instruction: Instruction) -> bool:
    if instruction.flow is Flow.BRANCH:
        return instruction.reads >= _HALVES
    return any(isinstance(each, Register) and each.file == "vccz" for each in instruction.sources)


class StaleVccz(Observer):
    """Notes each write of VCC, and reports a read of VCCZ after a partial one."""

    def __init__(self, context: CheckContext) -> None:
        self._log, self._state = context.log, context.space.reserve(4)

    def enter(self, out: Emitter) -> None:
        out.emit("note_vccz", self._state, _FRESH)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if is_skipped(instruction, out.mode):
            return
        site = Site(out.pc, instruction)
        with out.inserting_at(0):
            if _reads_vccz(instruction):
                reporter = self._log.reporter(site, functools.partial(self._explain, instruction))
                out.emit("check_vccz", self._state, reporter)
            if written := instruction.writes & _HALVES:
                cause = _FRESH if written == _HALVES else self._log.number_of(site)
                out.emit("note_vccz", self._state, cause)

    def _explain(self, reader: Instruction, site_number: int, _: int) -> Explanation:
        writer = self._log.site(site_number)
        (half,) = writer.instruction.writes & _HALVES
        summary = (
            f"{reader.mnemonic} reads a stale VCCZ:"
            f" {writer.instruction.mnemonic} wrote {half}, and half of VCC does not update it"
        )
        fix = "write all of VCC before it: s_mov_b64 vcc, vcc"
        return Explanation("hazard", summary, [Mention("written", writer)], fix)
