"""Generates a `Call` or a `Code`: its arguments, its body and its result."""

from collections.abc import Callable
from functools import cached_property

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import NUMBERED, VGPRS, RegisterSet, set_of
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Register
from instrument.assembler import current_processor, op
from instrument.assembly import Listing, Skip, scalar_move
from instrument.rewriting import frame
from instrument.rewriting.arguments import ArgumentLoader, lay_out
from instrument.rewriting.results import Delivery, returned_by
from instrument.rewriting.sites import PatchSite
from instrument.rewriting.trampolines import Insertion, Trampoline
from instrument.snippets import context
from instrument.snippets.inlining import InlineProbe
from instrument.snippets.kinds import Call, Code, Lanes
from instrument.snippets.values import Captured

Moved = Callable[[Register], Register]  # where a register of the body's own code is at one site


class Invocation(Insertion):
    """A `Call` or `Code` that is bound to one code object, and can be placed at any site."""

    def __init__(self, snippet: Call | Code, host: CodeObject) -> None:
        self.body = body = snippet.body(host)
        self._lanes, self._result, self.changed = snippet.lanes, snippet.result, snippet.changed
        signature = body.signature
        passed = lay_out(body.name, snippet.arguments, signature and signature.parameters)
        self._returned = [returned_by(body, self._result)] if self._result else []
        places = [each.place for each in passed]
        overlapping = (
            each for each in (*places, *self._returned) if set_of(each) & snippet.changes
        )
        if taken := next(overlapping, None):
            raise CodeObjectError(
                f"changes overlaps {taken}, which holds an argument or the result of the Code,"
                " so the kernel's own value would be lost"
            )
        self._conventional = [context.PASSED[name] for name in sorted(body.passed)]
        self._conventional += [context.PACKED_IDS] * body.takes_workitem_ids
        self._inline = self._inlinable(set_of(*places, *self._conventional))

        effects = self._inline.effects if self._inline else body.effects
        is_called = body.library and not self._inline
        wanted = -1 if is_called else effects.reads | set_of(*self._returned)
        self._passed = [each for each in passed if set_of(each.place) & wanted]
        self.read = body.read & ~set_of(*places) | registers.union(p.reads for p in self._passed)
        self.clobbered = effects.writes & ~registers.EXEC
        if self._inline:
            self.clobbered &= ~NUMBERED & ~VGPRS
        else:
            self.clobbered |= set_of(*(each.place for each in self._passed), *self._conventional)
            self.clobbered |= set_of(context.STACK_POINTER, isa.FLAT_SCRATCH) if body.stack else 0

    @cached_property
    def captured(self) -> set[str]:
        """The keys of `context` that it needs."""
        asked = (each.value.value for each in self._passed if isinstance(each.value, Captured))
        ids = context.WORKITEM_IDS if self.body.takes_workitem_ids else ()
        return {*asked, *ids, *self.body.passed, *["flat_scratch_init"] * bool(self.body.stack)}

    def emit(self, trampoline: Trampoline) -> None:
        body, site = self.body, trampoline.site
        if body.effects.writes & site.setting.grant.pinned & registers.FLAT_SCRATCH:
            raise Refusal("inserted code may not write FLAT_SCRATCH", site.pc)
        moved = self._moved(trampoline, self._inline) if self._inline else lambda each: each
        packed_ids = [context.PACKED_IDS] * body.takes_workitem_ids
        trampoline.reserve(*map(moved, [*self._returned, *packed_ids]))
        passed = [each._replace(place=moved(each.place)) for each in self._passed]
        loader = ArgumentLoader(trampoline, passed, self._lanes_of_arguments)
        run = self._inline.listing(moved) if self._inline else [*body.listing]
        delivery = None
        if self._result:
            delivery = Delivery(trampoline, moved(*self._returned), self._result, self.clobbered)
        loader.emit(then=self._convention(site, loader, moved))

        if (body.read | self.changed) & registers.SCC and self._result != isa.SCC:
            trampoline.recall_scc()
        run += trampoline.initial_mode() if body.effects.writes & registers.MODE else []
        if body.splits_vcc and self.changed & registers.VCC:  # which leaves VCCZ as it was
            run.append(scalar_move(isa.VCC, isa.VCC))
        run += delivery.after_the_body() if delivery else []
        trampoline.run([Skip("s_cbranch_execz", run)] if self._needs_a_lane else run, self._lanes)
        if delivery:
            delivery.finish()

    @property
    def _lanes_of_arguments(self) -> Lanes:
        reads_a_first_lane = self._result and not self.body.library  # even if none is active
        is_wide = self.body.crosses_lanes or self.captured & context.LANES_OF.keys()
        return "all" if is_wide or reads_a_first_lane else self._lanes

    @property
    def _needs_a_lane(self) -> bool:
        """Whether it is a probe that must be skipped if no lane is active."""
        is_vector = isinstance(self._result, Register) and self._result.file in ("v", "a")
        is_idle = self._inline and not self._inline.needs_a_lane and (is_vector or not self._result)
        return bool(self.body.library) and self._lanes == "active" and not is_idle

    def _inlinable(self, given: RegisterSet) -> InlineProbe | None:
        """A probe in assembly that reads any other register may mean the kernel's."""
        inline = self.body.inline
        is_closed = inline and (
            inline.is_compiled or not inline.inputs & ~given & (NUMBERED | VGPRS)
        )
        return inline if is_closed else None

    def _moved(self, trampoline: Trampoline, inline: InlineProbe) -> Moved:
        """Give the probe registers of this site. An argument that it only reads stays in place."""
        places = [*(each.place for each in self._passed), *self._conventional, *self._returned]
        in_vgprs = {
            place: value
            for value, place in self._passed
            if isinstance(value, Register) and (value.file, value.count) == ("v", place.count)
            if not set_of(place) & (inline.effects.writes | set_of(*self._returned))
            if _skew(value) == _skew(place)
        }
        homes: dict[Register, Register] = {}
        for row in inline.tuples(places):
            home = in_vgprs.get(row) or trampoline.lend(row.file, row.count + _skew(row), True)
            homes.update(zip(row.dwords(), home.dwords()[-row.count :], strict=True))
        return lambda old: Register(old.file, homes[old.dwords()[0]].index, old.count)

    def _convention(self, site: PatchSite, loader: ArgumentLoader, moved: Moved) -> Listing:
        """Pass what the calling convention gives a function beside its arguments."""
        body = self.body
        inputs = {name: moved(context.PASSED[name]) for name in sorted(body.passed)}
        if body.stack and site.frame.buffer:
            inputs["flat_scratch_init"] = isa.FLAT_SCRATCH
        listing: Listing = [
            op("v_readlane_b32", dword, loader.scalars, lane)
            for name, register in inputs.items()
            for dword, lane in zip(register.dwords(), context.LANES_OF[name], strict=True)
        ]
        if body.takes_workitem_ids:
            loader.loaded(moved(context.PACKED_IDS), frame.WORKITEM_IDS)
        if body.stack:
            listing += site.frame.point_at_stack(context.STACK_POINTER, body.has_flat_stack)
        return listing


def _skew(row: Register) -> int:
    """Return 1 for a row of VGPRs that must go on starting at an odd number, and otherwise 0."""
    must_keep_parity = row.count > 1 and current_processor().dialect.even_tuples
    return row.index % 2 if must_keep_parity else 0
