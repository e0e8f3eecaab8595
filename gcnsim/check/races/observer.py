"""Adds the micro-ops of the checks for races."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gcnsim.check.context import CheckContext, LaunchFacts
from gcnsim.check.races import global_accesses, lds_history, messages, order  # noqa: F401
from gcnsim.check.races.accessors import Accessor, Accessors, cache_of
from gcnsim.check.races.arena import Arena
from gcnsim.check.races.diagnosis import CAUSE_SHIFT, Conflict
from gcnsim.check.races.global_history import record_global, synchronise_globally
from gcnsim.check.races.host import HostDialogue
from gcnsim.check.races.messages import Party
from gcnsim.check.races.releases import search_releases
from gcnsim.check.races.stamps import SITE_MASK, SITE_SHIFT, WAVE_SHIFT, Kind, Stream
from gcnsim.check.races.state import ORDER, TRACKER
from gcnsim.check.races.static.idioms import writes_back_l2
from gcnsim.check.races.static.survey import Survey
from gcnsim.check.races.touches import TouchRecording
from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import new_struct
from gcnsim.engine.regions import Regions
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import EXEC, SCC, Instruction, Register, Trait, Unit
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.waits import counts_of
from gcnsim.semantics.state import Access, offset_of

_IN_ORDER = {Unit.LDS: Stream.LDS, Unit.VMEM: Stream.LANDED}
_CLEARED = slice(offset_of("pages", TRACKER), None)


class Races(Observer):
    """Follows accesses to shared memory, and the waits, barriers and flags that order them."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._survey = context, Survey(context)
        self._accessors = Accessors(context, self._survey, self._explain)
        in_global, in_lds = self._survey.protocols.values()
        self._synchronises = bool(in_global or (in_lds and context.lds_size))
        self._state = context.space.reserve(ORDER.itemsize)
        pinned = context.pinned_table
        self._dialogue = HostDialogue(context, pinned, self._state) if pinned else None
        self._touches = TouchRecording(context) if context.records_touches else None
        self._group_bytes = lds_history.group_bytes(context.lds_size, context.waves_per_group)
        self._groups = np.zeros((), np.int64)
        context.groups.reserve(self._group_bytes, self._groups)
        self.arena, self._unwritten = Arena(), Regions()
        self._tracker: Any = new_struct(
            TRACKER,
            arena=self.arena.address,
            accessors=self._accessors.table.ctypes.data,
            unwritten=self._unwritten.address,
            runtime_start=context.runtime_memory.start,
            runtime_end=context.runtime_memory.stop,
            pinned=pinned,
            release_covers_workgroup=context.config.processor.caches.release_covers_workgroup,
            wave_bits=(context.waves_per_group - 1).bit_length(),
        )
        self._functions: dict[str, Callable[[int, int], int]] = {"record": record_global}
        if in_global:
            self._functions |= {"synchronise": synchronise_globally, "search": search_releases}
        native.expect(*self._functions.values())
        self._cleared = self._tracker.reshape(1).view(np.uint8)[_CLEARED]
        context.on_begin.append(self._begin)
        context.on_finish.append(self.arena.finish)

    @property
    def steps_searched(self) -> int:
        """How many nodes the last launch visited to find the order between workgroups."""
        return int(self._tracker["steps"])

    def _begin(self, launch: LaunchFacts) -> None:
        self.arena.begin(launch.threads)
        self._cleared.fill(0)
        group_bits = (launch.groups - 1).bit_length()
        self._tracker["time_shift"] = WAVE_SHIFT + group_bits + self._tracker["wave_bits"]
        self._unwritten.clear()
        self._unwritten.replace(self._survey.unwritten(launch.user_buffers, launch.kernarg))

    def enter(self, out: Emitter) -> None:
        for field, function in self._functions.items():
            self._tracker[field] = native.function_address(function)
        groups = self._groups.ctypes.data, self._group_bytes, self._context.waves_per_group
        rest = self._context.space.size, self._synchronises
        out.emit("start_order", self._state, self._tracker.ctypes.data, *groups, *rest)
        if self._context.lds_size:
            out.emit("start_lds_history", self._state)
        if self._dialogue:
            self._dialogue.enter(out)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        self._survey.around(out.pc)  # so that each function is analysed from its entry
        idioms, pc = self._survey.original_of(out.pc)
        name = instruction.semantic
        if (calls := self._context.allocator_calls) and (allocation := calls.allocation_in(out)):
            with out.after(allocation):
                out.emit("forget_blocks", self._state, calls.call)
        if Trait.WAVE_SYNC in instruction.traits:
            out.emit("pass_grid_barrier", self._state)
        if instruction.unit in Unit.MEMORY and not is_skipped(instruction, out.mode):
            self._memory(out, site := Site(out.pc, instruction))
            if self._dialogue:
                self._dialogue.observe(out, site, idioms.poll_at(pc))
        elif name == "s_waitcnt":
            out.emit("await_operations", self._state, *counts_of(instruction))
            if self._synchronises:
                out.emit("finish_acquires", self._state)
        elif name in ("s_barrier", "s_endpgm") and self._context.waves_per_group > 1:
            with out.inserting_at(0):
                out.emit("arrive", self._state, name == "s_endpgm")
            if name == "s_barrier":
                out.emit("depart", self._state)
            if name == "s_barrier" and self._context.lds_size:
                out.emit("settle_lds", self._state)
        elif choices := idioms.flow.choices.get(pc):
            self._selection(out, instruction, [each & idioms.speculative for each in choices])

    def _selection(self, out: Emitter, instruction: Instruction, loads: list[int]) -> None:
        if any(loads):
            with out.inserting_at(0):
                if instruction.unit is Unit.SALU:  # its first source is for a true condition
                    chosen = out.constant(1), out.scalar(SCC, 2)
                    loads.reverse()
                else:
                    chosen = out.scalar(EXEC), out.scalar(instruction.operands["src2"], 2)
                bits = map(self._survey.sources.folded, loads)
                out.emit("select_loads", self._state, *chosen, *bits)

    def _memory(self, out: Emitter, site: Site) -> None:
        instruction, describe = site.instruction, self._accessors.describe
        for access in out.accesses if self._is_followed(site.pc) else ():
            if access.may_reach_lds and self._context.lds_size:
                self._in_lds(out, access, describe(site, access, in_lds=True))
            is_private = self._survey.around(site.pc).flow.accesses[site.pc].is_private
            if access.space != "lds" and not is_private:
                self._in_global(out, site, access, describe(site, access, in_lds=False))
        with out.inserting_at(0):  # once, however many accesses it makes
            out.emit(
                "count_operation", self._state, _IN_ORDER.get(instruction.unit, order.UNCOUNTED)
            )
        if instruction.invalidates:
            out.emit("invalidate_view", self._state, cache_of(instruction))
        if self._synchronises and writes_back_l2(instruction):
            out.emit("write_back_l2", self._state)

    def _is_followed(self, pc: int) -> bool:
        context = self._context
        if context.is_inserted(pc):
            # A tool's locks must not order the kernel, so what they guard cannot be judged.
            return not any(self._survey.around(pc).protocols.values())
        return not context.allocator.owns(context.original_pc(pc))

    def _in_lds(self, out: Emitter, access: MemoryAccess, accessor: Accessor) -> None:
        words = self._state, accessor.address, access.size
        with (out.after if access.kind is Access.ATOMIC else out.before)(access.move):
            if accessor.synchronises:
                out.emit("synchronise_in_lds", *words)
            if access.kind is not Access.READ:
                out.emit("note_lds_write", *words)
            elif accessor["rivals"]:
                out.emit("note_lds_read", *words)

    def _in_global(
        self, out: Emitter, site: Site, access: MemoryAccess, accessor: Accessor
    ) -> None:
        if accessor["kind"] == Kind.SEED:
            return
        if access.kind is not Access.READ or accessor["acquires"]:
            with out.after(access.move):
                out.emit("close_global", self._state)
        size = out.constant(self._bytes_needed(site)) if access.is_fused else out.size_of(access)
        with (out.after if access.is_fused else out.before)(access.move):
            if access is out.accesses[0] and _is_wide_and_raw(site.instruction):
                descriptor = access.translation.named_words["descriptor"]
                dwords = sum(each.space == "buffer" for each in out.accesses)
                out.emit("join_dwords", self._state, descriptor, 4 * dwords)
            out.emit("open_global", self._state, accessor.address, size)
            if self._touches and not self._context.is_inserted(site.pc):
                self._touches.record(out, site, access, size)

    def _bytes_needed(self, load: Site) -> int:
        """Leave out what a compiler has added to round a scalar load up to a power of two."""
        (idioms, pc), loaded = self._survey.original_of(load.pc), load.instruction.operands["sdata"]
        assert isinstance(loaded, Register)
        dwords = reversed([*enumerate(loaded.dwords(), 1)])
        return 4 * next((n for n, each in dwords if idioms.flow.is_read(each, pc)), loaded.count)

    def _party_of(self, stamp: int) -> Party:
        time_shift, wave_bits = int(self._tracker["time_shift"]), int(self._tracker["wave_bits"])
        wave = divmod(stamp % (1 << time_shift) >> WAVE_SHIFT, 1 << wave_bits)
        return self._accessors.parties[(stamp >> SITE_SHIFT & SITE_MASK) - 1]._replace(wave=wave)

    def _explain(self, other: int, address: int, *stamps: int) -> Explanation | None:
        ours, theirs, release = map(self._party_of, stamps)
        conflict, caches = Conflict(other >> CAUSE_SHIFT), self._context.config.processor.caches
        if conflict is Conflict.DISPUTE and not self._tracker["is_confirmed"][int(ours.in_lds)]:
            return None
        explanation = messages.explain(conflict, ours, theirs, release, address, caches)
        if not ours.is_sibling_of(theirs):
            return explanation
        between = functools.partial(self._survey.lies_between, ours.site.pc, theirs.site.pc)
        return explanation._replace(is_cured_by=between)


def _is_wide_and_raw(instruction: Instruction) -> bool:
    """Say whether an instruction reaches a buffer by offset alone, one dword after another."""
    access = instruction.access
    if not access or access.space != "buffer" or instruction.modifiers.get("idxen"):
        return False
    return access.kind != "atomic" and not access.components and access.size > 4
