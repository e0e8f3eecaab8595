"""Replay a trace under "Memory Model GFX6-GFX9" of LLVM's AMDGPUUsage, and name what it lacks.

This shares no code with the checker, and guesses nothing: it is told which words are flags.

- LDS works in each wave's order, and a workgroup's vector accesses go through one L1 in order.
- A barrier or a flag passes on to the workgroup all that is issued, but for LDS accesses that have
  not been waited for. Those do precede a flag in LDS.
- Another workgroup learns only of accesses that were waited for before the flag was written.
- It must wait for the flag, and then invalidate its L1 or bypass it with glc.

The text can be read in two ways. Its code sequences let one wave's vmcnt(0) cover what others in
the workgroup stored before a barrier, and its account of the hardware does not. It does not say if
a flat access to LDS stays in order with ds_*, or if a flat load's result needs both counters.
`strict` asks for more in each case.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from benchmarks.mutation.editing import counts_of

REGISTER, UNORDERED = "a register is used too soon", "accesses are unordered"
STALE, ENDLESS = "a load may be stale", "a poll may never end"
_counts_of = cache(counts_of)


class Knowledge(NamedTuple):
    """Sets of accesses, with a bit for each."""

    before: int = 0  # they precede whatever the wave does next
    landed: int = 0  # they are complete, and so precede it for every workgroup
    fresh: int = 0  # L1 was invalidated after them

    def __or__(self, other):
        return Knowledge(*map(int.__or__, self, other))


class Access(NamedTuple):
    """What holds for an event whichever mutant runs it."""

    bit: int
    flags: frozenset
    conflicts: int  # the earlier accesses of other waves that must precede it
    remote: int  # the writes of other workgroups among them


@dataclass
class Outstanding:
    """An access that has not been waited for."""

    bit: int
    lanes: int
    registers: frozenset
    encoding: str
    queue: str  # the counter in whose order it completes; none for a scalar load
    counters: set  # those that have yet to cover it
    acquired: Knowledge  # from the flags that it read

    @property
    def is_complete(self):
        return (self.queue or "lgkmcnt") not in self.counters


@dataclass
class WaveState:
    known: Knowledge = field(default_factory=Knowledge)
    outstanding: list = field(default_factory=list)
    barriers: int = 0


def is_invalidation(instruction):
    return instruction.mnemonic.startswith("buffer_wbinvl1")


def _kind(instruction):
    return instruction.access and instruction.access.kind


class Model:
    """One trace, of the instructions in `code` by pc, on which mutants can be tried."""

    def __init__(self, events, code, flags):
        self._code, self._flags = code, flags
        self._steps = list(zip(events, self._accesses(events), strict=True))
        self._writers = defaultdict(set)  # the workgroups that ever write each flag
        for event, access in self._steps:
            for flag in access.flags if _kind(code[event.pc]) != "load" else ():
                self._writers[flag].add(event.group)

    def flaws(self, changes, strict):
        """What the trace would lack with other instructions at some pcs."""
        code, replay = self._code | changes, Replay(strict)
        polls = set()
        for event, access in self._steps:
            instruction = code[event.pc]
            replay.step(event, instruction, access)
            if _kind(instruction) == "load" and not instruction.modifiers.get("glc"):
                polls |= {event.pc for flag in access.flags if self._writers[flag] - {event.group}}
        return replay.flaws | {ENDLESS for pc in polls if _loops_without_invalidating(code, pc)}

    def _accesses(self, events):
        history = defaultdict(list)  # by place: the bit, event and kind of each access to data
        for number, event in enumerate(events):
            bit, kind, conflicts, remote = 1 << number, _kind(self._code[event.pc]), 0, 0
            for place in event.places:
                for other_bit, other, other_kind in history[place]:
                    is_same_wave = (other.group, other.wave) == (event.group, event.wave)
                    if not is_same_wave and (kind != other_kind or kind == "store"):
                        conflicts |= other_bit
                        remote |= other_bit * (other.group != event.group and other_kind != "load")
                # The first store to a flag in LDS only clears it, and so is data.
                clears = place.lds_of is not None and kind == "store" and not history[place]
                if place not in self._flags or clears:
                    history[place].append((bit, event, kind))
            yield Access(bit, event.places & self._flags, conflicts, remote)


def _loops_without_invalidating(code, start):
    reached, frontier = set(), [start]
    while frontier:
        pc = frontier.pop()
        instruction = code[pc]
        if is_invalidation(instruction) or instruction.mnemonic == "s_endpgm":
            continue
        following = {instruction.branch_target(pc)} - {None}
        following |= set() if instruction.mnemonic == "s_branch" else {pc + instruction.size}
        frontier += following - reached
        reached |= following
    return start in reached


class Replay:
    """What each wave, flag and barrier knows, part of the way through a trace."""

    def __init__(self, strict):
        self.flaws, self._strict = set(), strict
        self._waves, self._barriers = defaultdict(WaveState), defaultdict(Knowledge)
        self._released = defaultdict(list)  # by flag: pairs of a workgroup and its knowledge

    def step(self, event, instruction, access):
        wave = self._waves[event.group, event.wave]
        wave.known |= self._barriers[event.group, wave.barriers]
        if any(self._clobbers(each, event, instruction) for each in wave.outstanding):
            self.flaws.add(REGISTER)
        if instruction.mnemonic == "s_waitcnt":
            self._wait(wave, _counts_of(instruction))
        elif instruction.mnemonic == "s_barrier":
            wave.barriers += 1
            self._barriers[event.group, wave.barriers] |= self._release(wave)
        elif is_invalidation(instruction):
            wave.known = wave.known._replace(fresh=wave.known.before)
        elif instruction.encoding in ("DS", "SMEM", "FLAT", "GLOBAL"):
            self._check(wave.known, instruction, access)
            self._issue(wave, event, instruction, access)
        else:
            assert not event.places, f"{instruction} is not modelled"

    @staticmethod
    def _clobbers(load, event, instruction):
        every_lane = instruction.mnemonic.startswith("s_") or "lane" in instruction.mnemonic
        if load.encoding != "SMEM" and not every_lane and not load.lanes & event.lanes:
            return False
        in_order = load.encoding == instruction.encoding and load.encoding in ("DS", "GLOBAL")
        return load.registers & (instruction.reads | (set() if in_order else instruction.writes))

    def _check(self, known, instruction, access):
        is_cached = _kind(instruction) == "load" and not instruction.modifiers.get("glc")
        fresh = 0 if instruction.encoding == "SMEM" else known.fresh
        if access.conflicts & ~known.before:
            self.flaws.add(UNORDERED)
        elif is_cached and access.remote & ~fresh:
            self.flaws.add(STALE)

    def _issue(self, wave, event, instruction, access):
        encoding, kind, acquired = instruction.encoding, _kind(instruction), Knowledge()
        in_lds = encoding == "DS" or any(each.lds_of is not None for each in event.places)
        queue = "" if encoding == "SMEM" else "lgkmcnt" if in_lds else "vmcnt"
        for flag in access.flags:
            for group, known in self._released[flag] if instruction.writes else ():
                acquired |= known if group == event.group else Knowledge(known.landed, known.landed)
            if kind == "store":
                self._released[flag].clear()
            if kind != "load":
                self._released[flag].append((event.group, self._release(wave, in_lds and encoding)))
        both = encoding == "FLAT" and self._strict
        counters = {"vmcnt", "lgkmcnt"} if both else {queue or "lgkmcnt"}
        wave.known |= Knowledge(access.bit)
        wave.outstanding.append(
            Outstanding(
                access.bit, event.lanes, instruction.writes, encoding, queue, counters, acquired
            )
        )

    def _release(self, wave, lds_encoding=None):
        """What a barrier or a flag passes on. A flag in LDS gives the encoding that writes it."""

        def is_overtaken(access):
            if access.is_complete:
                return False
            if lds_encoding and access.queue == "lgkmcnt":
                return self._strict and access.encoding != lds_encoding
            return access.queue != "vmcnt"

        overtaken = sum(each.bit for each in wave.outstanding if is_overtaken(each))
        return wave.known._replace(before=wave.known.before & ~overtaken)

    def _wait(self, wave, counts):
        for counter, count in counts.items():
            behind = 0
            for each in reversed(wave.outstanding):
                if count <= (behind if each.queue == counter else 0):
                    each.counters.discard(counter)
                behind += each.queue == counter
        for each in wave.outstanding:
            if each.is_complete:
                wave.known |= each.acquired | Knowledge(landed=each.bit)
        wave.outstanding = [each for each in wave.outstanding if each.counters]
        if not self._strict and counts["vmcnt"] == 0:
            wave.known |= Knowledge(landed=self._release(wave).before)
