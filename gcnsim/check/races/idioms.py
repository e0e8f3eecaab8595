"""Recovers what each access was in the source, from what the code does with it.

An atomic load or store compiles to a plain one, and a lock looks like any other atomic.
"""

import functools
import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from gcnsim import isa
from gcnsim.check.context import CheckContext
from gcnsim.check.log import Site
from gcnsim.check.races.dataflow import KERNARG, RUNTIME, UNKNOWN, VARIABLE, Dataflow, Sources
from gcnsim.check.races.polls import Poll, polls_in
from gcnsim.check.races.stamps import Kind
from gcnsim.check.waits.waitcnt import counts_of
from gcnsim.engine.regions import Region
from gcnsim.isa import Instruction, Register, Trait, Unit

_WIDEST_ATOMIC = 8  # bytes
_FOLD = 62  # bits; each load takes three, so this must not be a multiple of that
_SWAPS = "swap", "cmpst"
_INITIAL = {
    "kernarg_segment_ptr": (KERNARG, 2),
    "dispatch_ptr": (RUNTIME, 2),
    "private_segment_buffer": (RUNTIME, 4),
}


class Protocol(IntEnum):
    """How much a kernel synchronises through one kind of memory."""

    NONE = 0
    COUNTERS = 1  # only by atomics on one address for the whole wave, such as a ticket
    FLAGS = 2  # by any store or atomic


class Idiom(NamedTuple):
    """The part that one access plays."""

    kind: Kind
    protocol: Protocol = Protocol.NONE  # what it needs in order to acquire; NONE if it does not
    poll: Poll | None = None
    may_be_redundant: bool = False  # it is a load that only feeds stores to global memory


class _Routine:
    """The idioms of one kernel or function."""

    def __init__(self, flow: Dataflow, sources: Sources, context: CheckContext) -> None:
        self.flow, self._sources, self._config = flow, sources, context.config
        self._caches = context.config.processor.caches
        self._invalidates = any(map(_invalidates, flow.instructions.values()))
        accesses = ((pc, flow.instructions[pc].access) for pc in flow.accesses)
        self._swaps = {pc for pc, access in accesses if access and access.operation in _SWAPS}
        self._seeds = self._stored_by_address = 0
        for pc, taints in flow.accesses.items():
            self._seeds |= (taints.expected & sources.in_lane) >> 1
            if "srsrc" not in flow.instructions[pc].operands:
                self._stored_by_address |= taints.data

    @functools.cached_property
    def _polls(self) -> dict[int, Poll]:
        return polls_in(self.flow, self._sources)

    @functools.cached_property
    def protocols(self) -> dict[bool, Protocol]:
        """How this code synchronises, by `in_lds`, leaving aside what it calls."""
        return {in_lds: self._protocol(in_lds) for in_lds in (False, True)}

    def _protocol(self, in_lds: bool) -> Protocol:
        sites = (Site(pc, self.flow.instructions[pc]) for pc in self.flow.accesses)
        readers = (site for site in sites if site.instruction.destinations)
        there = (site for site in readers if _may_reach(site.instruction, in_lds))
        return max((self.idiom(site, in_lds).protocol for site in there), default=Protocol.NONE)

    def idiom(self, site: Site, in_lds: bool) -> Idiom:
        access = site.instruction.access
        assert access
        if access.kind == "store":
            is_marked = access.size > _WIDEST_ATOMIC or self._is_volatile(site)
            return Idiom(Kind.DATA_STORE if is_marked else Kind.STORE)
        result, flow = self._sources.loads.get(site.pc, 0), self.flow
        poll = self._polls.get(site.pc) if result & flow.steering else None
        # A value that only goes into results orders nothing: any order of the waves gives one.
        used = flow.steering | flow.shared | (flow.addressing if self._invalidates else 0)
        protocol = Protocol.FLAGS if result & used else Protocol.NONE
        if access.kind == "atomic":
            return self._atomic(site, protocol, poll)
        if poll:
            return Idiom(Kind.ATOMIC_LOAD, protocol, poll)
        is_coherent = not in_lds and self._caches.is_coherent_load(site.instruction.modifiers)
        if result & self._seeds:
            return Idiom(Kind.ATOMIC_LOAD, Protocol(protocol * (is_coherent and self._invalidates)))
        is_data = result & (flow.stored | flow.addressing) and not result & flow.steering
        if is_coherent and (not is_data or self._is_acquire(site)):
            return Idiom(Kind.ATOMIC_LOAD, protocol)
        if is_coherent and access.size <= _WIDEST_ATOMIC:
            return Idiom(Kind.COHERENT_LOAD, protocol)
        if result & flow.steering and self._precedes_swap(site, in_lds):
            return Idiom(Kind.PEEK)
        # A buffer store is masked by its address, and any other by EXEC, which the load may decide.
        matters = flow.addressing | flow.shared | flow.escaped
        matters |= flow.steering & self._stored_by_address
        return Idiom(
            Kind.LOAD, may_be_redundant=not in_lds and bool(result & flow.stored & ~matters)
        )

    def _precedes_swap(self, load: Site, in_lds: bool) -> bool:
        near = self.flow.soon_after(load.pc) if self._swaps else ()
        return any(_may_reach(self.flow.instructions[pc], in_lds) for pc in self._swaps & {*near})

    def _atomic(self, site: Site, protocol: Protocol, poll: Poll | None) -> Idiom:
        taints = self.flow.accesses[site.pc]
        if taints.expected & UNKNOWN:
            return Idiom(Kind.SEEDED_SWAP, protocol)
        if (
            taints.expected & taints.data & self._sources.in_lane
        ):  # it emulates an atomic that the chip lacks
            return Idiom(Kind.UPDATE, protocol if self._invalidates else Protocol.NONE)
        if site.pc in self._swaps:
            return Idiom(Kind.SWAP, protocol)
        return Idiom(
            Kind.UPDATE, protocol if poll or self._invalidates else min(protocol, Protocol.COUNTERS)
        )

    def _is_volatile(self, store: Site) -> bool:
        """LLVM waits for a volatile store at once. The wait of a fence or a barrier is no sign."""
        return self._after_its_wait(store) is not None and not self._is_fenced(store)

    def _is_acquire(self, load: Site) -> bool:
        following = self._after_its_wait(load)
        return following is not None and _invalidates(following)

    def _is_fenced(self, store: Site) -> bool:
        following = self._after_its_wait(store)
        return following is not None and (
            _invalidates(following) or following.semantic == "s_barrier"
        )

    def _after_its_wait(self, site: Site) -> Instruction | None:
        """Return what follows the wait for an access, if that comes at once."""
        wait = self.flow.instructions.get(pc := site.pc + site.instruction.size)
        if wait and wait.semantic == "s_waitcnt" and not counts_of(wait, self._config)[0]:
            return self.flow.instructions.get(pc + wait.size)
        return None


def _invalidates(instruction: Instruction) -> bool:
    return instruction.unit is Unit.VMEM and Trait.INVALIDATE in instruction.traits


def _may_reach(instruction: Instruction, lds: bool) -> bool:
    return instruction.unit is Unit.FLAT or (instruction.unit is Unit.LDS) == lds


class Idioms:
    """The idioms of all code that a kernel runs. Copied instructions have their originals'."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._sources = context, Sources()
        self._routines: dict[int, _Routine] = {}  # by each of its instructions
        initial = {
            register: taint
            for name, (taint, count) in _INITIAL.items()
            if name in context.user_sgprs
            for register in Register("s", context.user_sgprs[name], count).dwords()
        }
        self._kernel = self._analyse(context.entry, initial).flow
        originals = ((pc, context.original_pc(pc)) for pc in self._kernel.instructions)
        entry = next((original for pc, original in originals if original != pc), context.entry)
        self._is_instrumented = entry != context.entry
        original = self._analyse(entry, initial) if self._is_instrumented else self._routine(entry)
        self.protocols = {
            in_lds: original.protocols[in_lds] if original.flow.is_whole else Protocol.FLAGS
            for in_lds in (False, True)
        }
        self._destinations = self._stored_through()

    def of(self, site: Site, in_lds: bool) -> Idiom:
        pc = self._context.original_pc(site.pc)
        return self._routine(pc).idiom(Site(pc, self._decode(pc)), in_lds)

    def is_private(self, site: Site) -> bool:
        return self._routine(site.pc).flow.accesses[site.pc].is_private

    def synchronises_around(self, site: Site) -> bool:
        return any(self._routine(site.pc).protocols.values())

    def source_of(self, load: Site) -> int:
        """Return the number of a load's bit in taints, or 0 if it has none."""
        bit = self._sources.loads.get(self._context.original_pc(load.pc), 1)
        return bit.bit_length() - 1

    def loads_in(self, taint: int) -> int:
        """Return the loads in a taint, folded into one word."""
        loads, folded = taint & self._sources.any_load, 0
        while loads:
            loads, word = divmod(loads, 1 << _FOLD)
            folded |= word
        return folded

    def stored_taint(self, store: Site) -> int:
        pc = self._context.original_pc(store.pc)
        return self._routine(pc).flow.accesses[pc].data

    def lies_between(self, first: int, second: int, barrier: int) -> bool:
        """Say whether a barrier may run between two instructions, in either order."""
        flow = self._routine(first).flow
        if not {second, barrier} <= flow.instructions.keys():
            return True
        later, orders = {*flow.after(barrier)}, [(first, second), (second, first)]
        return any(barrier in flow.after(one) and other in later for one, other in orders)

    def unwritten(self, arguments: Iterable[Region], kernarg: bytes | bytearray) -> list[Region]:
        """Return the arrays to which no store's address leads back, or none if that is unclear."""
        if self._destinations is None:
            return []
        arrays, written = [*arguments], list[Region]()
        for offsets in self._destinations:
            known = (offset for offset in offsets if 0 <= offset <= len(kernarg) - 8)
            pointers = [struct.unpack_from("<q", kernarg, offset)[0] for offset in known]
            reached = [
                each for each in arrays if any(each.start <= p <= each.end for p in pointers)
            ]
            if not reached:
                return []
            written += reached
        return [a for a in arrays if not any(a.start < b.end and b.start < a.end for b in written)]

    def _stored_through(self) -> set[tuple[int, ...]] | None:
        """Return for each store to global memory the offsets of the arguments in its address."""
        if not self._kernel.is_whole:
            return None
        found, offsets = set(), self._sources.arguments
        for pc, taints in self._kernel.accesses.items():
            instruction = self._kernel.instructions[pc]
            stores = instruction.access and instruction.access.kind != "load"
            if stores and _may_reach(instruction, lds=False) and not taints.is_private:
                found.add(taints.address & (self._sources.any_argument | VARIABLE))
        return {
            tuple(offset for offset, bit in offsets.items() if taint & bit)
            for taint in found
            if taint != VARIABLE
        }

    def _routine(self, pc: int) -> _Routine:
        """Return the code around `pc`. Waves reach a function at its entry before anywhere else."""
        return self._routines.get(pc) or self._analyse(pc)

    def enter(self, pc: int) -> None:
        """Note that code is translated at `pc`, which may begin a function."""
        if pc not in self._routines:
            self._analyse(pc)
        if self._is_instrumented:
            self._routine(self._context.original_pc(pc))

    def _analyse(self, entry: int, initial: dict[Register, int] | None = None) -> _Routine:
        flow = Dataflow(self._decode, entry, self._sources, initial)
        routine = _Routine(flow, self._sources, self._context)
        self._routines = dict.fromkeys([entry, *flow.instructions], routine) | self._routines
        return routine

    def _decode(self, pc: int) -> Instruction:
        return isa.decode(self._context.fetch(pc), target=self._context.config.processor.name)
