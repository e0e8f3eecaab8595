"""Takes one kernel through every stage: liveness, grants, the frame, the prologue and layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.liveness import Liveness, Place
from gcnsim.analysis.registers import RegisterSet
from gcnsim.codeobject import CodeObject, Descriptor, KernelInfo
from instrument.assembly import DataLabel
from instrument.kernel_code import MISSED_CALLS, Plan
from instrument.rewriting import scratch
from instrument.rewriting.counters import Counter
from instrument.rewriting.frame import NeedsFrame, ScratchFrame
from instrument.rewriting.grants import Grant, largest_workgroup
from instrument.rewriting.hidden_arguments import with_hidden_arguments
from instrument.rewriting.invocations import Invocation
from instrument.rewriting.layout import CodeLayout, Insertion
from instrument.rewriting.new_code import NewCode
from instrument.rewriting.prologue import Prologue
from instrument.rewriting.sites import KernelSetting
from instrument.snippets.kinds import Count, Snippet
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
        bind = cache(self._bind)
        self._invocations: list[Invocation] = []
        self._insertions = {at: [*map(bind, found)] for at, found in plan.snippets.items()}
        self._bodies = [*dict.fromkeys(each.body for each in self._invocations)]
        self._named = registers.union(each.clobbered | each.read for each in self._invocations)
        self._captured = {name for each in self._invocations for name in each.captured}
        self._hidden = None
        if "hidden_arguments" in self._captured:
            services = {kind for body in self._bodies for kind in body.services}
            self._hidden = with_hidden_arguments(plan.info, plan.code.version, services)
        if self._graph.calls_through_pointers:
            plan.reserved_variable(MISSED_CALLS)
        grant = self._new_grant()
        self._liveness = Liveness(self._graph, grant.indexable, grant.foreign, self._reads())

    def patch(self) -> Patch:
        """Make the patch, with a scratch frame only if an attempt without one fails."""
        try:
            return self._attempt(None)
        except NeedsFrame:
            frame = self._new_frame()
        while True:
            shift, patch = frame.shift, self._attempt(frame)
            if frame.shift == shift:  # otherwise the code has a stale shift built in
                return patch

    def _bind(self, snippet: Snippet) -> Insertion:
        if isinstance(snippet, Count):
            return Counter(snippet.counter.label, snippet.amount)
        self._invocations.append(Invocation(snippet, self._plan.code))
        return self._invocations[-1]

    def _reads(self) -> dict[Place, RegisterSet]:
        """Return what snippets read, which must stay live even if the kernel is done with it."""
        reads: dict[Place, RegisterSet] = {}
        for point, insertions in self._insertions.items():
            if read := registers.union(i.read for i in insertions if isinstance(i, Invocation)):
                place = point.function, point.following
                reads[place] = reads.get(place, 0) | read
        return reads

    def _new_frame(self) -> ScratchFrame:
        used = self._new_grant().held | self._named
        return ScratchFrame(
            self._descriptor,
            scratch.own_buffer(self._descriptor, self._graph, used, self._is_steady),
            self._plan.wave_variables,
            max((body.stack for body in self._bodies), default=0),
        )

    def _attempt(self, frame: ScratchFrame | None) -> Patch:
        kernel, descriptor, hidden = self._plan.info, self._descriptor, self._hidden
        grant = self._new_grant()
        missed = DataLabel((kernel.name, MISSED_CALLS))
        setting = KernelSetting(self._graph, grant, frame, self._liveness, descriptor.mode, missed)
        if frame or self._invocations:
            grant.reserve_specials()
            grant.claim(self._named)
        start = []
        if frame:
            grant.pin(frame.buffer or isa.FLAT_SCRATCH)
            prologue = Prologue(frame, self._captured, hidden.offset if hidden else 0)
            start = prologue.listing(setting)
            descriptor = prologue.descriptor
        new_code = CodeLayout(setting, self._insertions).lay_out(start)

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
        writes_it = any(body.clobbered & registers.FLAT_SCRATCH for body in self._bodies)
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
