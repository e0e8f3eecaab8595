"""Follows whether a wave's VCCZ is stale, as a write of half of VCC leaves it."""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.vccz import explain_vccz, leaves_vccz_stale, reads_vccz
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, Row, u64

FRESH = 0  # a wave's state is this, or the number of the site that left VCCZ stale


@helper
def note_vccz(state: Row, site: Immediate) -> None:
    state[0] = site


@helper
def check_vccz(wave: Wave, state: Row, reporter: Immediate) -> None:
    if state[0] != FRESH:
        report(wave, reporter, state[0], u64(0), 0)
        state[0] = FRESH


class StaleVccz(Observer):
    """Notes each write of VCC, and reports a read of VCCZ after a partial one."""

    def __init__(self, context: CheckContext) -> None:
        self._log, self.state = context.log, context.space.reserve(4)

    def enter(self, out: Emitter) -> None:
        out.emit("note_vccz", self.state, FRESH)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if is_skipped(instruction, out.mode):
            return
        site = Site(out.pc, instruction)
        with out.inserting_at(0):
            if reads_vccz(instruction):
                reporter = self._log.reporter(site, functools.partial(self._explain, instruction))
                out.emit("check_vccz", self.state, reporter)
            if (is_stale := leaves_vccz_stale(instruction)) is not None:
                cause = self._log.number_of(site) if is_stale else FRESH
                out.emit("note_vccz", self.state, cause)

    def _explain(self, reader: Instruction, site_number: int, _: int) -> Explanation:
        return explain_vccz(reader, self._log.site(site_number))
