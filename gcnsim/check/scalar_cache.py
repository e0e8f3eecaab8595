"""The `scalar-cache` check: a scalar store that never gets from the scalar cache to memory.

Only the waves of one workgroup are sure to share that cache. Each wave keeps a list of the dwords
that it made dirty, and any wave of the workgroup can write back or lose them all.
"""

import functools
from typing import Any

import numba

from gcnsim.check.context import CheckContext
from gcnsim.check.log import report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.execute.workers import group_of
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Instruction, Trait, Unit
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import Access, Status, Wave, wave_at
from gcnsim.semantics.types import Immediate, Row, u64

_LINE = 64
_CAPACITY = 128
_NO_REPORTER = 0
_ANYWHERE = -1  # stands for the addresses that a full list has no room for
_END_OF_MEMORY = 1 << 62
# A wave's list is empty as it starts, because the last wave of the workgroup before left it so.
_DIRTY = struct_of(
    "count",  # of dirty dwords
    "reporter",  # of the s_endpgm that the wave ran
    ("addresses", "i8", _CAPACITY),  # the device address of each dword
    ("sites", "i4", _CAPACITY),  # the store that wrote it
    ("volatile", "i1", _CAPACITY),  # whether the instructions with `_vol` affect it
)
_dirty_at = struct_at(numba.from_dtype(_DIRTY))
_CLEANS = Trait.WRITE_BACK | Trait.INVALIDATE | Trait.DISCARD
_DISCARDED_LINES = {"s_dcache_discard": 1, "s_dcache_discard_x2": 2}


@compiled
def _find(values: Any, count: int, value: int) -> int:
    """Return the index of `value` among the first `count` values, or else `count`."""
    for n in range(count):
        if values[n] == value:
            return n
    return count


@compiled
def _remove(dirty: Any, n: int) -> None:
    dirty.count -= 1
    dirty.addresses[n], dirty.sites[n] = dirty.addresses[dirty.count], dirty.sites[dirty.count]
    dirty.volatile[n] = dirty.volatile[dirty.count]


@helper
def note_scalar_store(
    wave: Wave, state: Row, site: Immediate, through: Immediate, volatile: Immediate
) -> None:
    if wave.dropped:
        return
    dirty = _dirty_at(address_of(state))
    n = _find(dirty.addresses, dirty.count, wave.addresses[0])
    if through:
        if n < dirty.count:
            _remove(dirty, n)
        return
    address = wave.addresses[0]
    if n == _CAPACITY:  # what matters most is that each instruction stays on the list
        n, address = _find(dirty.sites, _CAPACITY - 1, site), _ANYWHERE
    dirty.addresses[n], dirty.sites[n], dirty.volatile[n] = address, site, volatile
    dirty.count = max(dirty.count, n + 1)


@compiled
def _is_affected(dirty: Any, n: int, start: int, end: int, only_volatile: int) -> bool:
    is_within = start <= dirty.addresses[n] < end or dirty.addresses[n] == _ANYWHERE
    return is_within and (dirty.volatile[n] != 0 or not only_volatile)


@compiled
def _clean(dirty: Any, start: int, end: int, only_volatile: int, site: int) -> None:
    for n in range(dirty.count - 1, -1, -1):
        if dirty.sites[n] == site and _is_affected(dirty, n, start, end, only_volatile):
            _remove(dirty, n)


@helper
def clean_scalar_cache(
    wave: Wave,
    offset: Immediate,
    wave_bytes: Immediate,
    reporter: Immediate,
    lines: Immediate,
    only_volatile: Immediate,
) -> None:
    """Write back `lines` lines from the current address (0: all). With a reporter, drop them."""
    start = wave.addresses[0] & -_LINE if lines else 0
    end = start + lines * _LINE if lines else _END_OF_MEMORY
    group = group_of(wave)
    for index in range(group.wave_count):
        dirty, n = _dirty_at(group.waves + index * wave_bytes + offset), 0
        while n < dirty.count:
            if not _is_affected(dirty, n, start, end, only_volatile):
                n += 1
                continue
            site = dirty.sites[n]
            if reporter != _NO_REPORTER:
                report(wave, reporter, site, u64(0), 0)
            for other in range(index, group.wave_count):  # one report, whichever waves ran it
                stored = _dirty_at(group.waves + other * wave_bytes + offset)
                _clean(stored, start, end, only_volatile, site)


@helper
def leave_scalar_cache(
    wave: Wave, offset: Immediate, wave_bytes: Immediate, reporter: Immediate
) -> None:
    """Note that a wave ends. The workgroup's last one reports what any of them left dirty."""
    _dirty_at(address_of(wave) + offset).reporter = reporter
    group = group_of(wave)
    for index in range(group.wave_count - 1, -1, -1):
        if index != wave.index and wave_at(group.waves + index * wave_bytes).status != Status.ENDED:
            return
    for index in range(group.wave_count):
        ended = wave_at(group.waves + index * wave_bytes)
        dirty = _dirty_at(address_of(ended) + offset)
        while dirty.count:
            report(ended, dirty.reporter, dirty.sites[0], u64(0), 0)
            _clean(dirty, 0, _END_OF_MEMORY, False, dirty.sites[0])


class ScalarCache(Observer):
    """Follows scalar stores until they are written back, dropped or left behind."""

    def __init__(self, context: CheckContext) -> None:
        self._log, self._space = context.log, context.space
        self._dirty = context.space.reserve(_DIRTY.itemsize)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if instruction.semantic == "s_endpgm":
            with out.inserting_at(0):
                reporter = self._reporter(Site(out.pc, instruction))
                out.emit("leave_scalar_cache", self._dirty, self._space.size, reporter)
        elif instruction.unit is Unit.SMEM and instruction.traits & _CLEANS:
            with out.inserting_at(0):
                self._clean(out, instruction)
        elif instruction.unit is Unit.SMEM:
            for store in (each for each in out.accesses if each.kind is Access.WRITE):
                site = self._log.number_of(Site(out.pc, instruction))
                with out.after(store.translation):  # there is one for each dword
                    policy = instruction.modifiers["glc"], not instruction.modifiers.get("nv")
                    out.emit("note_scalar_store", self._dirty, site, *policy)

    def _clean(self, out: Emitter, instruction: Instruction) -> None:
        traits, operands = instruction.traits, instruction.operands
        if lines := _DISCARDED_LINES.get(instruction.semantic, 0):
            base, soffset = out.scalar(operands["sbase"], 2), out.scalar(operands.get("soffset"))
            out.emit("address_scalar", base, soffset, 1, instruction.modifiers["offset"])
        site, which = Site(out.pc, instruction), (lines, Trait.VOLATILE_ONLY in traits)
        reporter = _NO_REPORTER if Trait.WRITE_BACK in traits else self._reporter(site)
        out.emit("clean_scalar_cache", self._dirty, self._space.size, reporter, *which)

    def _reporter(self, site: Site) -> int:
        return self._log.reporter(site, functools.partial(self._explain, site.instruction))

    def _explain(self, culprit: Instruction, other: int, _: int) -> Explanation:
        store = self._log.site(other)
        data = f"what {store.instruction.mnemonic} wrote"
        if culprit.semantic == "s_endpgm":
            summary = f"the wave ends with {data} in the scalar cache, and nothing writes it back"
        else:
            summary = (
                f"{culprit.mnemonic} drops {data} to the scalar cache, before it is written back"
            )
        fix = "s_dcache_wb between them, or glc on the store"
        return Explanation("scalar-cache", summary, [Mention("stored", store)], fix)
