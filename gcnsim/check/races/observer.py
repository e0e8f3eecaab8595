"""Adds the micro-ops of the checks for races, and tells them what each instruction is."""

import functools
from array import array
from typing import Any

import numpy as np

from gcnsim.check.context import CheckContext, LaunchFacts
from gcnsim.check.log import Explanation, Site
from gcnsim.check.races import global_accesses, lds_history, messages, order  # noqa: F401
from gcnsim.check.races.arena import Arena
from gcnsim.check.races.conflicts import CAUSE_SHIFT, Conflict
from gcnsim.check.races.global_history import record_global, synchronise_globally
from gcnsim.check.races.idioms import Idiom, Idioms, Protocol
from gcnsim.check.races.messages import Party
from gcnsim.check.races.releases import search_releases
from gcnsim.check.races.stamps import (
    ACCESSOR,
    ATOMICS,
    LOADS,
    SITE_MASK,
    SITE_SHIFT,
    STORES,
    WAVE_SHIFT,
    Kind,
    Stream,
    View,
)
from gcnsim.check.races.state import ORDER, TRACKER
from gcnsim.check.waits.waitcnt import counts_of
from gcnsim.engine.codegen.native import function_address
from gcnsim.engine.emitter import Constants, Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import new_struct, untouched_memory
from gcnsim.engine.regions import Regions
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.errors import LaunchError
from gcnsim.isa import Instruction, Trait, Unit
from gcnsim.semantics.state import Access, offset_of

# Two accesses of these kinds race unless they are ordered, or store the same value.
_RIVALS = (
    (Kind.LOAD, STORES | Kind.UPDATE | Kind.SWAP),
    (Kind.PEEK, STORES | Kind.UPDATE),
    (Kind.COHERENT_LOAD, Kind.DATA_STORE),
    (STORES, STORES),
)
# Such a store may have been atomic, so these race only if a plain load reads the outcome.
_DISPUTES = ((STORES, Kind.UPDATE),)
_IN_ORDER = {Unit.LDS: Stream.LDS, Unit.VMEM: Stream.LANDED}
_CLEARED = slice(offset_of("pages", TRACKER), None)


def _opposed_to(kind: Kind, *pairs: tuple[int, int]) -> int:
    kinds = 0
    for first, second in pairs:
        kinds |= (second if kind & first else 0) | (first if kind & second else 0)
    return kinds


class Races(Observer):
    """Follows accesses to shared memory, and the waits, barriers and flags that order them."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._idioms = context, Idioms(context)
        self._caches = context.config.processor.caches
        self._protocols = {
            False: self._idioms.protocols[False],
            True: self._idioms.protocols[True] if context.lds_size else Protocol.NONE,
        }
        self._synchronises = any(self._protocols.values())
        self._state = context.space.reserve(ORDER.itemsize)
        self._group_bytes = lds_history.group_bytes(context.lds_size, context.waves_per_group)
        self._groups = np.zeros((), np.int64)
        context.groups.reserve(self._group_bytes, self._groups)
        self._parties: list[Party] = []  # by number, from 1 up
        self._accessors = untouched_memory(8 * (SITE_MASK + 1)).view(np.int64)
        self.arena, self._unwritten, self._constants = Arena(), Regions(), Constants()
        self._tracker: Any = new_struct(
            TRACKER,
            arena=self.arena.address,
            accessors=self._accessors.ctypes.data,
            record=function_address(record_global),
            synchronise=function_address(synchronise_globally) if self._protocols[False] else 0,
            search=function_address(search_releases) if self._protocols[False] else 0,
            unwritten=self._unwritten.address,
            runtime_start=context.runtime_memory.start,
            runtime_end=context.runtime_memory.stop,
            wave_bits=(context.waves_per_group - 1).bit_length(),
        )
        self._cleared = self._tracker.reshape(1).view(np.uint8)[_CLEARED]
        context.on_begin.append(self._begin)
        context.on_finish.append(self.arena.finish)

    def _begin(self, launch: LaunchFacts) -> None:
        self.arena.begin(launch.threads)
        self._cleared.fill(0)
        group_bits = (launch.groups - 1).bit_length()
        self._tracker["time_shift"] = WAVE_SHIFT + group_bits + self._tracker["wave_bits"]
        self._unwritten.clear()
        self._unwritten.replace(self._idioms.unwritten(launch.user_buffers, launch.kernarg))

    def enter(self, out: Emitter) -> None:
        groups = self._groups.ctypes.data, self._group_bytes, self._context.waves_per_group
        rest = self._context.space.size, self._synchronises
        out.emit("start_order", self._state, self._tracker.ctypes.data, *groups, *rest)
        if self._context.lds_size:
            out.emit("start_lds_history", self._state, self._group_bytes)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        self._idioms.enter(out.pc)
        name, site = instruction.semantic, Site(out.pc, instruction)
        if (calls := self._context.allocator_calls) and (allocation := calls.allocation_in(out)):
            with out.after(allocation):
                out.emit("forget_blocks", self._state, calls.call)
        if instruction.unit in Unit.MEMORY and not is_skipped(instruction, out.mode):
            self._accesses(out, site)
            with out.inserting_at(0):  # once, however many accesses it makes
                stream = _IN_ORDER.get(instruction.unit, order.UNCOUNTED)
                out.emit("count_operation", self._state, stream)
            if Trait.INVALIDATE in instruction.traits:
                out.emit("invalidate_view", self._state, _cache_of(instruction))
        elif name == "s_waitcnt":
            out.emit("await_operations", self._state, *counts_of(instruction, out.config))
            if self._synchronises:
                out.emit("finish_acquires", self._state)
        elif name in ("s_barrier", "s_endpgm") and self._context.waves_per_group > 1:
            with out.inserting_at(0):
                out.emit("arrive", self._state, name == "s_endpgm")
            if name == "s_barrier":
                out.emit("depart", self._state)

    def _accesses(self, out: Emitter, site: Site) -> None:
        context = self._context
        if context.allocator.owns(context.original_pc(site.pc)):
            return
        # A tool's locks and tickets must not order the kernel, so what they guard cannot be judged.
        if context.is_inserted(site.pc) and self._idioms.synchronises_around(site):
            return
        # The accesses of one instruction share a number, so they count as one release.
        number = functools.cache(functools.partial(self._register, site))
        for access in out.accesses:
            if access.may_reach_lds and self._context.lds_size:
                self._in_lds(out, access, self._accessor(site, access, True, number))
            if access.space != "lds" and not self._idioms.is_private(site):
                self._in_global(out, access, self._accessor(site, access, False, number))

    def _in_lds(self, out: Emitter, access: MemoryAccess, accessor: dict[str, int]) -> None:
        words = self._state, self._stored(accessor), access.size
        with (out.after if access.kind is Access.ATOMIC else out.before)(access.move):
            if accessor["acquires"] or accessor["releases"]:
                out.emit("synchronise_in_lds", *words)
            if access.kind is not Access.READ:
                out.emit("note_lds_write", *words)
            elif accessor["rivals"]:
                out.emit("note_lds_read", *words)

    def _in_global(self, out: Emitter, access: MemoryAccess, accessor: dict[str, int]) -> None:
        if access.kind is not Access.READ or accessor["acquires"]:
            with out.after(access.move):
                out.emit("close_global", self._state)
        with (out.after if access.is_fused else out.before)(access.move):
            out.emit("open_global", self._state, self._stored(accessor), out.size_of(access))

    def _accessor(
        self, site: Site, access: MemoryAccess, in_lds: bool, number: Any
    ) -> dict[str, int]:
        instruction, idiom = site.instruction, self._idiom(site, access, in_lds)
        kind, is_inserted = idiom.kind, self._context.is_inserted(site.pc)
        protocol = Protocol.NONE if is_inserted else self._protocols[in_lds]
        is_cached = access.kind is Access.READ and not in_lds and self._is_cached(site, idiom)
        # With no way to read LDS atomically, a kernel can only be storing data there.
        strict = _DISPUTES if in_lds and not protocol else ()
        releases = protocol if kind & ATOMICS else kind & STORES and protocol is Protocol.FLAGS
        taint, source = self._idioms.stored_taint(site), self._idioms.source_of(site)
        data = None if access.is_formatted else access.data if kind & STORES else access.result
        own, reporter = number(kind, in_lds, idiom.poll if is_cached else None)
        return {
            "number": own,
            "reporter": reporter,
            "kind": kind,
            "rivals": _opposed_to(kind, *_RIVALS, *strict),
            "own_rivals": _opposed_to(kind, (LOADS, STORES)),
            "disputes": 0 if strict else _opposed_to(kind, *_DISPUTES),
            "stream": self._stream_of(instruction, in_lds),
            "cache": _cache_of(instruction) if is_cached else View.MEMORY,
            "in_lds": in_lds,
            "polls": bool(idiom.poll),
            "acquires": bool(protocol and idiom.protocol),
            "releases": bool(releases),
            "scatters": protocol is Protocol.FLAGS,
            "source": source,
            "redundant_bit": self._idioms.loads_in(idiom.may_be_redundant << source),
            "feeding_bits": self._idioms.loads_in(taint),
            "taint": self._constants.address(taint.to_bytes(-(-taint.bit_length() // 8), "little")),
            "taint_bits": taint.bit_length(),
            "data": data or 0,
        }

    def _idiom(self, site: Site, access: MemoryAccess, in_lds: bool) -> Idiom:
        traits = site.instruction.access
        if traits and ("load", "store", "atomic")[access.kind] == traits.kind:
            return self._idioms.of(site, in_lds)
        # This is the other half of a transfer, or the second operand of an atomic.
        return Idiom(Kind.LOAD if access.kind is Access.READ else Kind.DATA_STORE)

    def _is_cached(self, load: Site, idiom: Idiom) -> bool:
        """Say whether a load may be answered by a cache. Each trip of a poll is like the loop's."""
        if idiom.poll:
            looping = idiom.poll.site.instruction
            return not idiom.poll.invalidates and not looping.modifiers.get(self._caches.bypass)
        return not load.instruction.modifiers.get(self._caches.bypass)

    def _stream_of(self, instruction: Instruction, in_lds: bool) -> Stream:
        if in_lds:
            return Stream.LANDED if instruction.unit is Unit.VMEM else Stream.LDS
        if instruction.unit is Unit.SMEM:
            return Stream.SCALAR
        return Stream.ISSUED if self._caches.in_order_for_a_workgroup else Stream.LANDED

    def _register(self, site: Site, kind: Kind, in_lds: bool, poll: Any) -> tuple[int, int]:
        """Return the number and the reporter of an instruction's accesses of one kind."""
        if len(self._parties) == SITE_MASK:
            raise LaunchError(f"races are checked in at most {SITE_MASK:,} memory instructions")
        self._parties.append(Party(site, kind, in_lds, poll))
        return len(self._parties), self._context.log.reporter(site, self._explain, details=4)

    def _stored(self, accessor: dict[str, int]) -> int:
        fields = array("q", [accessor[name] for name in ACCESSOR.names or ()])
        address = self._accessors[accessor["number"]] = self._constants.address(fields.tobytes())
        return address

    def _party_of(self, stamp: int) -> Party:
        time_shift, wave_bits = int(self._tracker["time_shift"]), int(self._tracker["wave_bits"])
        wave = divmod(stamp % (1 << time_shift) >> WAVE_SHIFT, 1 << wave_bits)
        return self._parties[(stamp >> SITE_SHIFT & SITE_MASK) - 1]._replace(wave=wave)

    def _explain(self, other: int, address: int, *stamps: int) -> Explanation | None:
        ours, theirs, release = map(self._party_of, stamps)
        conflict = Conflict(other >> CAUSE_SHIFT)
        if conflict is Conflict.DISPUTE and not self._tracker["is_confirmed"][int(ours.in_lds)]:
            return None
        explanation = messages.explain(conflict, ours, theirs, release, address, self._caches)
        if not ours.is_sibling_of(theirs):
            return explanation
        between = functools.partial(self._idioms.lies_between, ours.site.pc, theirs.site.pc)
        return explanation._replace(is_cured_by=between)


def _cache_of(instruction: Instruction) -> View:
    return View.SCALAR_CACHE if instruction.unit is Unit.SMEM else View.VECTOR_CACHE
