"""Generates a `Call` or a `Code`: its arguments, its body and its result, inside a trampoline."""

from functools import cached_property

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import RegisterSet, set_of, vgpr
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from instrument.assembly import (
    ALL_LANES_ON,
    SETTLE,
    WAIT_FOR_ALL,
    Listing,
    op,
    restore_scc,
    skipping,
)
from instrument.rewriting import frame
from instrument.rewriting.arguments import ArgumentLoader, lay_out
from instrument.rewriting.sites import PatchSite
from instrument.rewriting.trampolines import Trampoline
from instrument.snippets import context
from instrument.snippets.kinds import Call, Code
from instrument.snippets.values import Captured, WaveVariable

_RESULT = vgpr(0, 2)


class Invocation:
    """A `Call` or `Code` that is bound to one code object, and can be placed at any site."""

    def __init__(self, snippet: Call | Code, host: CodeObject) -> None:
        self.body = body = snippet.body(host)
        self._lanes, self._result, self.changed = snippet.lanes, snippet.result, snippet.changed
        signature = body.signature
        self._passed = lay_out(body.name, snippet.arguments, signature and signature.parameters)
        places = [*(each.place for each in self._passed), *[_RESULT] * bool(self._result)]
        if taken := next((each for each in places if set_of(each) & self.changed), None):
            raise CodeObjectError(
                f"changes overlaps {taken}, which holds an argument or the result of the Code,"
                " so the kernel's own value would be lost"
            )
        self._result_dwords = _RESULT.count
        if self._result and signature:
            if signature.result is None:
                raise CodeObjectError(f"{body.name} returns nothing, so it has no result")
            self._result_dwords = signature.result.dwords

    @cached_property
    def read(self) -> RegisterSet:
        own = self.body.read & ~set_of(*(each.place for each in self._passed))
        return own | registers.union(each.reads for each in self._passed)

    @cached_property
    def clobbered(self) -> RegisterSet:
        """The registers that it overwrites, apart from temporaries and from FLAT_SCRATCH."""
        body = self.body
        inputs = [each.place for each in self._passed]
        inputs += [context.PASSED[name] for name in body.passed]
        inputs += [context.PACKED_IDS] * body.takes_workitem_ids
        inputs += [context.STACK_POINTER] * bool(body.stack)
        return body.clobbered | set_of(*inputs, *[_RESULT] * bool(self._result))

    @cached_property
    def captured(self) -> set[str]:
        """The keys of `context` that it needs."""
        asked = (each.value.value for each in self._passed if isinstance(each.value, Captured))
        ids = context.WORKITEM_IDS if self.body.takes_workitem_ids else ()
        return {*asked, *ids, *self.body.passed, *["flat_scratch_init"] * bool(self.body.stack)}

    def listing(self, site: PatchSite) -> Listing:
        body, clobbered = self.body, self.clobbered
        if clobbered & site.setting.grant.pinned:
            raise Refusal("inserted code may not write FLAT_SCRATCH", site.pc)
        sets_flat_scratch = bool(body.stack and site.frame.buffer)
        clobbered |= registers.FLAT_SCRATCH if sets_flat_scratch else 0
        trampoline = Trampoline(site, clobbered, self.read, self.changed)
        trampoline.reserve(*[context.PACKED_IDS] * body.takes_workitem_ids)
        loader = ArgumentLoader(trampoline, self._passed)

        lanes = {"active": trampoline.saved_exec, "first": 1, "all": -1}[self._lanes]
        start: Listing = [op("s_mov_b64", isa.EXEC, lanes)]
        if body.read & registers.SCC:
            start.append(restore_scc(trampoline.saved_scc))
        start += self._convention(site, loader, sets_flat_scratch)
        run = [*SETTLE, *body.listing]
        if self._result:
            run += self._keep_result(trampoline, self._result)
        if body.library and self._lanes == "active":  # compiled code assumes an active lane
            run = skipping("s_cbranch_execz", run)
        return trampoline.around(loader.listing(start, run), body.has_mfma)

    def _convention(
        self, site: PatchSite, loader: ArgumentLoader, sets_flat_scratch: bool
    ) -> Listing:
        """Pass what the calling convention gives a function beside its arguments."""
        body = self.body
        inputs: dict[str, Register] = {name: context.PASSED[name] for name in sorted(body.passed)}
        if sets_flat_scratch:
            inputs["flat_scratch_init"] = isa.FLAT_SCRATCH
        listing: Listing = [
            op("v_readlane_b32", dword, loader.scalars, lane)
            for name, register in inputs.items()
            for dword, lane in zip(register.dwords(), context.LANES_OF[name], strict=True)
        ]
        if body.takes_workitem_ids:
            loader.loaded(context.PACKED_IDS, frame.WORKITEM_IDS)
        if body.stack:
            top = (site.frame.origin + site.frame.stack) * (1 if body.has_flat_stack else LANES)
            listing.append(op("s_mov_b32", context.STACK_POINTER, top))
        return listing

    def _keep_result(self, trampoline: Trampoline, variable: WaveVariable) -> Listing:
        dwords = _RESULT.dwords()
        values = [*trampoline.pair().dwords()[: self._result_dwords], 0]
        offset = trampoline.site.frame.variable(variable.number)
        return [
            WAIT_FOR_ALL,
            *(op("v_readfirstlane_b32", s, v) for s, v in zip(values[:-1], dwords, strict=False)),
            ALL_LANES_ON,
            *(op("v_mov_b32", v, value) for v, value in zip(dwords, values, strict=False)),
            *SETTLE,
            *trampoline.store([(v, offset + 4 * n) for n, v in enumerate(dwords)]),
        ]
