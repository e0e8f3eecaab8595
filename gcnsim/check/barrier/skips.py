"""The `barrier` check: lanes or waves skip a barrier, and go on to work with those that ran it."""

import functools

from gcnsim import isa
from gcnsim.analysis.graph import CALLS
from gcnsim.check.barrier.guards import StepGraph, tests_exec
from gcnsim.check.barrier.returns import Aftermath
from gcnsim.check.barrier.tracks import (
    EXCHANGE,
    LEFT_LOOP,
    MEETS_BARRIER,
    ONLY_TESTS,
    TRACK_BYTES,
    WITHIN_WAVES,
)
from gcnsim.check.context import CheckContext
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.isa import Flow, Instruction
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.semantics.state import SHARED_APERTURE, Access


def _is_work(access: MemoryAccess) -> bool:
    """Say whether an access can be what a barrier is there to order."""
    changes_memory = access.kind is not Access.READ and access.space not in ("scalar", "scratch")
    return changes_memory or access.space == "lds"


class SkippedBarriers(Observer):
    """Follows guards, calls, barriers and work, in kernels in which a barrier can be skipped."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._log = context, context.log
        self._track = context.space.reserve(TRACK_BYTES)
        self._graphs: list[StepGraph] = []  # the first is from the kernel's entry
        self._first_reads: dict[int, int] = {}  # of LDS, by block

    def enter(self, out: Emitter) -> None:
        if self._graphs and self._graphs[0].may_diverge:
            out.emit("start_track", self._track)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        graph, site = self._graph_with(out.pc), Site(out.pc, instruction)
        if not self._graphs[0].may_diverge:
            return
        if out.accesses and self._is_own(out.pc):
            self._track_accesses(out, self._log.number_of(site), graph)
        with out.inserting_at(0):
            self._track_control(out, site, graph)

    def _track_accesses(self, out: Emitter, site: int, graph: StepGraph) -> None:
        reads_lds = all(each.space == "lds" and each.kind is Access.READ for each in out.accesses)
        if reads_lds and self._first_reads.setdefault(graph.block_of[out.pc].pc, out.pc) != out.pc:
            return  # one read stands for its block, as an unrolled loop may hold little else
        if work := next(filter(_is_work, out.accesses), None):
            with out.after(work.translation):
                out.emit("track_work", self._track, site)
        if (last := out.accesses[-1]).may_reach_lds and graph.is_in_a_loop(out.pc):
            aperture = SHARED_APERTURE if last.space == "flat" else 0
            with out.after(last.translation):
                writes = last.kind is not Access.READ
                out.emit("sample_exchange", self._track + EXCHANGE, site, writes, aperture)

    def _track_control(self, out: Emitter, site: Site, graph: StepGraph) -> None:
        instruction, track, wave_bytes = site.instruction, self._track, self._context.space.size
        number = functools.partial(self._log.number_of, site)
        if instruction.semantic == "s_barrier":
            # A sound kernel may have the same report withdrawn after every launch.
            explain = functools.cache(functools.partial(self._explain, site))
            reporter = self._log.reporter(site, explain, details=2)
            in_loop = graph.is_in_a_loop(site.pc)
            out.emit("track_barrier", track, number(), reporter, in_loop, wave_bytes)
        elif instruction.flow is Flow.END:
            out.emit("track_end", track, wave_bytes)
        elif instruction.flow in CALLS:
            out.emit("track_call", track, number(), site.pc + instruction.size)
        elif instruction.flow is Flow.INDIRECT_JUMP:
            out.emit("track_jump", track, out.scalar(instruction.operands["src0"], 2))
        elif site.pc in graph.guards:
            out.emit("track_guard", track, number(), tests_exec(instruction))
        elif site.pc in graph.conditions and self._is_own(site.pc):
            out.emit("track_test", track, number())

    def _graph_with(self, pc: int) -> StepGraph:
        graph = next((each for each in self._graphs if pc in each.steps), None)
        if not graph:
            self._graphs.append(graph := StepGraph(self._decode, pc))
        return graph

    def _decode(self, pc: int) -> Instruction | None:
        try:
            return isa.decode(self._context.fetch(pc), target=self._context.config.processor.name)
        except isa.DecodeError:
            return None

    @functools.cached_property
    def _is_instrumented(self) -> bool:
        return any(self._context.original_pc(pc) != pc for pc in self._graphs[0].steps)

    def _is_own(self, pc: int) -> bool:
        """Say whether an instruction is the kernel's own, and not one that a tool inserted."""
        if (origin := self._context.origin) and origin.pc_of(pc) is None:
            return False
        return not self._is_instrumented or self._context.original_pc(pc) != pc

    def _explain(
        self, barrier: Site, other: int, barrier_call: int, work_call: int
    ) -> Explanation | None:
        places = filter(None, [barrier.pc, self._pc_of(barrier_call)])
        if other & WITHIN_WAVES and any(self._graph_with(pc).is_in_a_loop(pc) for pc in places):
            return None
        work = self._log.site(other % MEETS_BARRIER)
        if not other & MEETS_BARRIER:
            pcs = barrier.pc, work.pc
            if barrier_call != work_call:  # then they meet only in the kernel's own code
                pcs = self._pc_of(barrier_call) or barrier.pc, self._pc_of(work_call) or work.pc
            code = Aftermath(self._graph_with(pcs[0]), *pcs, self._is_own, self._context.line_at)
            if other & ONLY_TESTS and not code.tests_a_further_condition():
                return None
            if code.may_be_a_return(left_loop=bool(other & LEFT_LOOP)):
                return None
        onward = work.instruction.mnemonic
        if other & MEETS_BARRIER:
            onward = "another barrier" if onward == "s_barrier" else f"{onward} and another barrier"
        if other & LEFT_LOOP:
            summary = f"part of a workgroup runs s_barrier fewer times, and goes on to {onward}"
            fix = "give every work-item as many trips, and put the condition inside the loop"
        else:
            summary = f"part of a workgroup skips s_barrier, and goes on to {onward}"
            fix = "move the barrier out of the condition, or let those that skip it return"
        calls = [Mention("called", self._log.site(barrier_call))] if barrier_call else []
        return Explanation("barrier", summary, [Mention("then", work), *calls], fix)

    def _pc_of(self, call: int) -> int:
        return call and self._log.site(call).pc
