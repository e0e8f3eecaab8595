"""Recovers what each access of one function was in the source, from what the code does with it.

An atomic load or store compiles to a plain one, and a lock looks like any other atomic.
"""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from gcnsim.check.races.stamps import Kind
from gcnsim.check.races.static.dataflow import Dataflow
from gcnsim.check.races.static.polls import Poll, polls_in
from gcnsim.check.races.static.sources import UNKNOWN, UNSELECTED
from gcnsim.isa import Instruction, Scope, Trait, Unit
from gcnsim.rules.explanations import Site
from gcnsim.rules.waits import counts_of

_WIDEST_ATOMIC = 8  # bytes
_SWAPS = "swap", "cmpst"


class Protocol(IntEnum):
    """How much code synchronises through one kind of memory. Each includes those before it."""

    NONE = 0
    TICKETS = 1  # by atomics on one address for the whole wave
    COUNTERS = 2  # within a workgroup, by any atomic
    FLAGS = 3  # by any store or atomic


class Idiom(NamedTuple):
    """The part that one access plays."""

    kind: Kind
    protocol: Protocol = Protocol.NONE  # what it needs in order to acquire; NONE if it does not
    poll: Poll | None = None
    may_be_redundant: bool = False  # it is a load whose value a wave may throw away


class Idioms:
    """The idioms of one kernel or function."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self._invalidates = any(map(_invalidates, flow.instructions.values()))
        accesses = ((pc, flow.instructions[pc].access) for pc in flow.accesses)
        self._swaps = {pc for pc, access in accesses if access and access.operation in _SWAPS}
        self._seeds = self._masked_by_exec = 0
        for pc, taints in flow.accesses.items():
            self._seeds |= (taints.expected & flow.sources.in_lane) >> 1
            self._masked_by_exec |= 0 if "srsrc" in flow.instructions[pc].operands else taints.data

    @cached_property
    def protocols(self) -> dict[bool, Protocol]:
        """How this code synchronises, by `in_lds`, leaving aside what it calls."""
        found = dict.fromkeys((False, True), Protocol.NONE)
        for pc in self.flow.accesses:
            instruction = self.flow.instructions[pc]
            for in_lds in found if instruction.destinations else ():
                if may_reach(instruction, in_lds):
                    found[in_lds] = max(found[in_lds], self.of(pc, in_lds).protocol)
        return found

    @cached_property
    def speculative(self) -> int:
        """The loads that reach nothing but through a selection, as when a compiler hoists one."""
        flow = self.flow
        used = flow.steering | flow.addressing | flow.stored
        return used & flow.sources.any_load & ~(used >> UNSELECTED)

    def of(self, pc: int, in_lds: bool) -> Idiom:
        site, flow = Site(pc, self.flow.instructions[pc]), self.flow
        access, result = site.instruction.access, flow.sources.loads.get(pc, 0)
        assert access
        if access.kind == "store":
            is_data = access.size > _WIDEST_ATOMIC or self._is_volatile(site)
            return Idiom(Kind.DATA_STORE if is_data else Kind.STORE)
        poll = self.poll_at(pc)
        # A value that only goes into results orders nothing: any order of the waves gives one.
        used = flow.steering | flow.shared | (flow.addressing if self._invalidates else 0)
        protocol = Protocol.FLAGS if result & used else Protocol.NONE
        if access.kind == "atomic":
            return self._atomic(pc, result, protocol, poll, in_lds)
        if poll:
            return Idiom(Kind.ATOMIC_LOAD, protocol, poll)
        is_coherent = bool(site.instruction.scope) and not site.instruction.is_nontemporal
        if result & self._seeds:
            acquires = is_coherent and self._invalidates
            return Idiom(Kind.ATOMIC_LOAD, protocol) if acquires else Idiom(Kind.SEED)
        # LDS has no cache, so there the bit may only show a poll whose loop is in another function.
        if is_coherent and (not in_lds or result & flow.passed):
            return Idiom(self._kind_of_coherent(site, result, access.size), protocol)
        if result & flow.steering and self._precedes_swap(pc, in_lds):
            return Idiom(Kind.PEEK)
        return Idiom(Kind.LOAD, may_be_redundant=self._may_be_redundant(result, in_lds))

    def poll_at(self, pc: int) -> Poll | None:
        steers = self.flow.sources.loads.get(pc, 0) & self.flow.steering
        return self._polls.get(pc) if steers else None

    @cached_property
    def _polls(self) -> dict[int, Poll]:
        return polls_in(self.flow)

    def _atomic(
        self, pc: int, result: int, protocol: Protocol, poll: Poll | None, in_lds: bool
    ) -> Idiom:
        taints = self.flow.accesses[pc]
        if taints.expected & UNKNOWN:
            return Idiom(Kind.SEEDED_SWAP, protocol)
        emulates_an_atomic = taints.expected & taints.data & self.flow.sources.in_lane
        if pc in self._swaps and not emulates_an_atomic:
            return Idiom(Kind.SWAP, protocol)
        if self._invalidates or (poll and not emulates_an_atomic):
            return Idiom(Kind.UPDATE, protocol)
        if emulates_an_atomic and not in_lds:
            return Idiom(Kind.UPDATE)
        most = Protocol.COUNTERS if result & self.flow.steering else Protocol.TICKETS
        return Idiom(Kind.UPDATE, min(protocol, most))

    def _kind_of_coherent(self, load: Site, result: int, size: int) -> Kind:
        flow, following = self.flow, self._after_its_wait(load)
        is_data = result & (flow.stored | flow.addressing) and not result & flow.steering
        if not is_data or (following and _invalidates(following)):
            return Kind.ATOMIC_LOAD
        if size > _WIDEST_ATOMIC:
            return Kind.LOAD
        return Kind.VOLATILE_LOAD if following else Kind.RELAXED_LOAD

    def _precedes_swap(self, load: int, in_lds: bool) -> bool:
        """Say whether a swap soon follows, in what may be the same array."""
        flow, arguments = self.flow, self.flow.sources.any_argument
        ours = flow.accesses[load].address & arguments
        for pc in self._swaps.intersection(flow.soon_after(load) if self._swaps else ()):
            theirs = flow.accesses[pc].address & arguments
            is_alike = in_lds or ours & theirs or not (ours and theirs)
            if is_alike and may_reach(flow.instructions[pc], in_lds):
                return True
        return False

    def _may_be_redundant(self, result: int, in_lds: bool) -> bool:
        flow = self.flow
        if result & self.speculative:
            return True
        # A buffer store is masked by its address, and any other by EXEC, which the load may decide.
        matters = (
            flow.addressing | flow.shared | flow.escaped | flow.steering & self._masked_by_exec
        )
        return not in_lds and bool(result & flow.stored & ~matters)

    def _is_volatile(self, store: Site) -> bool:
        """LLVM waits for a volatile store at once, but also before a fence or a release."""
        following = self._after_its_wait(store)
        if not following or _invalidates(following) or writes_back_l2(following):
            return False
        return not following.access or following.access.kind == "load"

    def _after_its_wait(self, site: Site) -> Instruction | None:
        """Return what follows the wait for an access, if that comes at once."""
        wait = self.flow.instructions.get(pc := site.pc + site.instruction.size)
        if wait and wait.semantic == "s_waitcnt" and not counts_of(wait)[0]:
            return self.flow.instructions.get(pc + wait.size)
        return None


def _invalidates(instruction: Instruction) -> bool:
    return instruction.unit is Unit.VMEM and Trait.INVALIDATE in instruction.traits


def writes_back_l2(instruction: Instruction) -> bool:
    is_write_back = instruction.unit is Unit.VMEM and Trait.WRITE_BACK in instruction.traits
    return is_write_back and instruction.scope >= Scope.DEVICE


def may_reach(instruction: Instruction, lds: bool) -> bool:
    """Say whether an instruction's own address may lead to LDS, or else to global memory."""
    return instruction.unit is Unit.FLAT or (instruction.unit is Unit.LDS) == lds
