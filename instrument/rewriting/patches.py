"""Takes one kernel through every stage: liveness, grants, the frame, the prologue and layout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import Point
from gcnsim.analysis.liveness import Edit, Liveness, Place
from gcnsim.codeobject import CodeObject, Descriptor, KernelInfo
from gcnsim.codeobject.instrumentation import CUT_SHORT
from instrument.assembly import DataLabel
from instrument.kernel_code import MISSED_CALLS, Plan
from instrument.rewriting import scratch
from instrument.rewriting.counting.totals import Zeros
from instrument.rewriting.frame import NeedsFrame, ScratchFrame, has_fixed_base
from instrument.rewriting.grants import Grant, largest_workgroup, waves_that_fit
from instrument.rewriting.invocations import Invocation
from instrument.rewriting.layout import CodeLayout
from instrument.rewriting.new_code import NewCode
from instrument.rewriting.sites import KernelSetting, PatchSite
from instrument.rewriting.startup import preloading
from instrument.rewriting.startup.hidden_arguments import with_hidden_arguments
from instrument.rewriting.startup.prologue import Prologue
from instrument.rewriting.trampolines import in_trampolines
from instrument.rewriting.wave_state import WaveState
from instrument.snippets.kinds import Count
from instrument.snippets.probes import version_for
from instrument.snippets.values import Variable


@dataclass(frozen=True)
class Patch:
    """Everything that changes in the code object for one kernel."""

    kernel: KernelInfo
    new_code: NewCode
    functions: Mapping[int, str]  # the names of those that were copied, by their old addresses
    descriptor: Descriptor
    at_least: Mapping[str, int]  # figures in its metadata that may have to rise
    arguments: list[dict[str, Any]] | None  # its new `.args`, if they change
    largest_workgroup: int
    scratch_shift: int  # bytes a lane by which its own scratch has moved up
    steady_flat_scratch: bool
    variables: Sequence[Variable]
    libraries: Sequence[CodeObject]


def libraries_of(patches: Sequence[Patch]) -> list[CodeObject]:
    return [*dict.fromkeys(library for patch in patches for library in patch.libraries)]


class Patcher:
    """Turns a tool's plan for one kernel into a patch.

    `compiled` is its descriptor from before any tool. For `is_steady`, see `scratch.is_steady`.
    """

    def __init__(self, plan: Plan, compiled: Descriptor, is_steady: bool) -> None:
        self._plan, self._graph = plan, plan.graph
        self._descriptor = plan.info.descriptor
        self._new_grant = partial(Grant, self._descriptor, compiled, self._graph)
        self._is_steady = is_steady
        bind = cache(lambda snippet: Invocation(snippet, plan.code))
        self._snippets: dict[Point, list[Count | Invocation]] = {
            point: [each if isinstance(each, Count) else bind(each) for each in found]
            for point, found in plan.snippets.items()
        }
        found = (each for bound in self._snippets.values() for each in bound)
        self._invocations = [*dict.fromkeys(each for each in found if isinstance(each, Invocation))]
        bodies = (*(each.body for each in self._invocations), *plan.replacements.values())
        self._bodies = [*dict.fromkeys(bodies)]
        self._named = registers.union(i.clobbered | i.read | i.changed for i in self._invocations)
        self._named |= registers.union(body.effects.named for body in plan.replacements.values())
        self._state = WaveState(plan, self._snippets, self._bodies)
        self._captured = {name for each in self._invocations for name in each.captured}
        self._hidden = None
        if "hidden_arguments" in self._captured:
            services = {kind for body in self._bodies for kind in body.services}
            self._hidden = with_hidden_arguments(plan.info, version_for(plan.code), services)
        if self._state.has_tallies:
            plan.reserved_variable(CUT_SHORT)
        if self._graph.calls_through_pointers:
            plan.reserved_variable(MISSED_CALLS)
        grant = self._new_grant()
        self._liveness = Liveness(self._graph, grant.indexable, grant.foreign, self._edits())

    def patch(self) -> Patch:
        """Make the patch, with a scratch frame only if an attempt without one fails."""
        try:
            return self._attempt(None)
        except NeedsFrame:
            used = self._new_grant().held | self._named
        if scratch.needs_a_buffer() and not scratch.has_room_for_a_buffer(used):
            try:
                return self._attempt(None, parking=_unused_vgpr(used))
            except NeedsFrame:
                cause = "inserted code needs scratch, and no SGPRs are left for a buffer descriptor"
                raise Refusal(cause) from None
        frame = self._new_frame(used)
        descriptor = self._descriptor
        size_is_built_in = (
            descriptor.dynamic_stack or "private_segment_size" in descriptor.user_sgprs
        )
        while True:
            size, patch = frame.size, self._attempt(frame, frame.bases)
            if frame.size == size or not size_is_built_in:
                return patch

    def _edits(self) -> dict[Place, Edit]:
        """Return what the tool's code does that liveness must know, such as what it reads."""
        edits: defaultdict[Place, Edit] = defaultdict(Edit)
        for point, snippets in self._snippets.items():
            for each in (each for each in snippets if isinstance(each, Invocation)):
                edit = Edit(each.read, bool(each.changed & registers.EXEC))
                edits[point.function, point.following] |= edit
        for place, body in self._plan.replacements.items():
            edits[place] |= Edit(body.effects.reads, body.crosses_lanes, replaces=True)
        return edits

    def _new_frame(self, used: registers.RegisterSet) -> ScratchFrame:
        is_at_the_top = self._descriptor.dynamic_stack and has_fixed_base()
        return ScratchFrame(
            self._descriptor,
            scratch.own_buffer(self._descriptor, self._graph, used, self._is_steady),
            _unused_vgpr(used) if is_at_the_top else None,
            max((body.stack for body in self._bodies), default=0),
        )

    def _specials(self, frame: ScratchFrame | None) -> registers.RegisterSet:
        """Return the special registers that the tool's code uses."""
        used = registers.union(body.specials for body in self._bodies)
        used |= registers.union(each.read | each.changed for each in self._invocations)
        uses_flat_scratch = frame and (frame.stack_size or not frame.buffer)
        return used | (registers.FLAT_SCRATCH if uses_flat_scratch else 0)

    def _attempt(self, frame: ScratchFrame | None, parking: isa.Register | None = None) -> Patch:
        kernel, descriptor, hidden = self._plan.info, self._descriptor, self._hidden
        grant = self._new_grant()
        grant.reserve_specials(self._specials(frame))
        grant.claim(self._named)
        if frame:
            grant.pin(registers.set_of(frame.buffer or isa.FLAT_SCRATCH))
        if parking:
            grant.pin(registers.set_of(parking))
        waves = waves_that_fit(kernel, grant.applied_to(descriptor))
        pinned = self._state.pin(grant, grant.held | self._named, waves, frame)
        setting = KernelSetting(
            graph=self._graph,
            grant=grant,
            frame=frame,
            parking=parking,
            liveness=self._liveness,
            descriptor=descriptor,
            missed_calls=DataLabel((kernel.name, MISSED_CALLS)),
            affordable=pinned.affordable,
            wave_variables=pinned.wave_variables,
        )
        start = []
        if parking and not frame:  # it holds the wave variables that have no SGPRs
            entry = self._graph.root.pc
            site = PatchSite(entry, self._liveness.before(entry, entry), setting)
            start = in_trampolines(site, [Zeros(registers.set_of(parking))])
        if frame:
            prologue = Prologue(frame, self._captured, hidden.offset if hidden else 0)
            start = prologue.listing(setting)
            descriptor = prologue.descriptor
        if self._descriptor.preloaded:
            start += preloading.as_loads(self._descriptor)
            descriptor = preloading.turned_off(descriptor)
        new_code = CodeLayout(setting, pinned.insertions, self._plan.replacements).lay_out(start)

        if frame:
            descriptor = descriptor.replace(private_segment_fixed_size=frame.total_size())
        at_least = {
            ".sgpr_count": grant.sgpr_count,
            ".vgpr_count": grant.vgpr_count,
            ".agpr_count": grant.agpr_count,
            ".private_segment_fixed_size": descriptor.scratch_size,
        }
        if hidden:
            descriptor = descriptor.replace(kernarg_size=hidden.kernarg_size)
            at_least |= {".kernarg_segment_size": hidden.kernarg_size, ".kernarg_segment_align": 8}
        descriptor = grant.applied_to(descriptor)
        writes_it = any(body.effects.writes & registers.FLAT_SCRATCH for body in self._bodies)
        moves_it = writes_it or (frame and frame.moves_flat_scratch)
        return Patch(
            kernel=kernel,
            new_code=new_code,
            functions={pc: function.name for pc, function in self._graph.functions.items()},
            descriptor=descriptor,
            largest_workgroup=largest_workgroup(kernel, descriptor),
            steady_flat_scratch=self._is_steady and not moves_it,
            at_least=at_least,
            arguments=hidden and hidden.entries,
            scratch_shift=frame.shift if frame else 0,
            variables=[*self._plan.variables.values()],
            libraries=[*dict.fromkeys(body.library for body in self._bodies if body.library)],
        )


def _unused_vgpr(used: registers.RegisterSet) -> isa.Register:
    """Choose one to pin, above those in which hardware passes the work-item ids."""
    unused = registers.VGPRS & ~used & ~registers.first(3, "v")
    if not unused:
        raise Refusal("inserted code needs a VGPR of its own, and all are in use")
    return next(registers.members(unused))
