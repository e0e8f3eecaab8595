"""Follows which block each pointer was made from, within one launch.

An address alone cannot show an overrun that lands in a live neighbour, or a use of a block that has
been freed and given out again. So the low dword of what malloc returns is *tagged* with the block's
serial number. A tag survives copies, sums with untagged numbers, and a trip through any memory.
Whatever else is computed from one is MIXED, since a compiler may regroup `new + (p - old)`.

To lose a tag is harmless, as the address is then checked alone. So scalar registers have none, and
those of memory lie in a small cache.
"""

import functools
from typing import Any

import numba

from gcnsim.check.allocator.calls import POINTER, AllocatorCalls
from gcnsim.check.context import CheckContext
from gcnsim.engine.emitter import Emitter, is_vector
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.raw_memory import new_struct, struct_of, untouched_memory
from gcnsim.isa import Instruction, Operand
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper, vector
from gcnsim.semantics.primitives import at, compiled, struct_at
from gcnsim.semantics.state import (
    GPR_INDEXING,
    LANES,
    ROW_BYTES,
    VGPRS,
    WIDEST_ACCESS,
    Access,
    Wave,
)
from gcnsim.semantics.types import Immediate, Row, i64, u32

MIXED = 0xFFFF_FFFF
# The sources that pass their tag on.
_CARRIERS = {
    **dict.fromkeys(("v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32"), (0,)),
    **dict.fromkeys(("v_add_u32", "v_add_co_u32", "v_add3_u32"), (0, 1)),
    **dict.fromkeys(("v_sub_u32", "v_sub_co_u32"), (0,)),
    **dict.fromkeys(("v_subrev_u32", "v_subrev_co_u32"), (1,)),
    **dict.fromkeys(("v_mad_u64_u32", "v_mad_i64_i32", "v_lshl_add_u32"), (2,)),
}
_INDEX_BITS = 18
# An entry of the cache is a tag, above a few bits of its dword's address and of that one's value.
_CACHE = struct_of("entries", "is_used")
_cache_at = struct_at(numba.from_dtype(_CACHE))


class Provenance:
    """Adds the micro-ops that carry tags. Each vector register has a row of them."""

    def __init__(self, context: CheckContext, calls: AllocatorCalls) -> None:
        self._calls, self._registers = calls, range(VGPRS, context.space.own_size, ROW_BYTES)
        self._tags = context.space.reserve(len(self._registers) * ROW_BYTES)
        self._cache = new_struct(_CACHE, is_used=True)
        context.on_begin.append(self._begin)

    def _begin(self, _: object) -> None:
        if self._cache["is_used"]:  # the host may have moved pointers since
            self._entries = untouched_memory(8 << _INDEX_BITS)
            self._cache[()] = self._entries.ctypes.data, False

    def tags_of(self, out: Emitter, operand: Operand | None) -> int:
        """Return the row of tags of an operand's first dword."""
        return self._tags_at(is_vector(operand) and out.rows(operand)) or out.constant_row(0)

    def _tags_at(self, row: int | None) -> int | None:
        return self._tags + row - VGPRS if row and row in self._registers else None

    def enter(self, out: Emitter) -> None:
        out.emit("clear_tags", self._tags, min(len(self._registers), 3))  # the work-item ids

    def follow(self, out: Emitter, instruction: Instruction) -> None:
        if allocation := self._calls.allocation_in(out):
            with out.after(allocation):
                out.emit("v_mov_b32", self.tags_of(out, POINTER), self._calls.call)
        results = {self._tags_at(out.config.place(each)) for each in instruction.writes}
        for access in out.accesses:
            results -= self._follow_access(out, access)
        rows = sorted(filter(None, results))
        if rows and (instruction.indexed or out.mode & GPR_INDEXING):
            out.emit("clear_tags", self._tags, len(self._registers))
        elif rows:
            if not out.accesses:
                out.emit("next_tag", rows.pop(0), *self._sources(out, instruction))
            for row in rows:
                out.emit("v_mov_b32", row, out.constant_row(0))

    def _sources(self, out: Emitter, instruction: Instruction) -> list[int]:
        """Return two rows of tags that are passed on, and three that are not."""
        is_plain = instruction.modifiers.keys().isdisjoint(("dpp_ctrl", "src0_sel"))
        carriers = _CARRIERS.get(instruction.semantic, ()) if is_plain else ()
        tags, none = (
            [*map(functools.partial(self.tags_of, out), instruction.sources)],
            out.constant_row(0),
        )
        carried = [*(tags[n] for n in carriers), none, none]
        others = [*(each for n, each in enumerate(tags) if n not in carriers), none, none, none]
        return carried[:2] + others[:3]

    def _follow_access(self, out: Emitter, access: MemoryAccess) -> set[int]:
        """Move tags with the dwords of an access, and return the rows that it loads."""
        cache, loaded = int(self._cache.ctypes.data), set()
        rows = access.result if access.kind is Access.READ else access.data
        is_plain = access.size >= 4 and access.kind is not Access.ATOMIC
        for extra in range(0, access.size or WIDEST_ACCESS, 4):
            tags = self._tags_at(rows + extra * LANES) if rows and is_plain else None
            row = rows + extra * LANES if rows and tags else out.constant_row(0)
            if access.kind is not Access.READ:
                with out.before(access.move):
                    out.emit("store_tags", cache, tags or row, row, extra)
            elif tags:
                loaded.add(tags)
                with out.after(access.move):
                    out.emit("load_tags", cache, tags, row, extra)
        return loaded


@vector
def next_tag(first: u32, second: u32, a: u32, b: u32, c: u32) -> u32:
    is_mixed = (a | b | c != 0) | (first != 0) & (second != 0)
    return u32(MIXED) if is_mixed else u32(first | second)


@helper
def clear_tags(tags: Row, rows: Immediate) -> None:
    for n in range(rows * LANES):
        tags[n] = 0


@compiled
def _entry_for(cache: Any, pointer: int) -> tuple[Any, int]:
    """Return the entry of the dword at a host address, and the bits that say that it holds it."""
    low, high = pointer >> 2, pointer >> 2 + _INDEX_BITS
    index = low + high * 40_503 & (1 << _INDEX_BITS) - 1
    return at(i64, cache.entries + 8 * index), (high & 0xFFFF) << 16


@helper
def store_tags(
    wave: Wave, cache_address: Immediate, tags: Row, data: Row, extra: Immediate
) -> None:
    cache = _cache_at(cache_address)
    for lane in range(LANES):
        if has_lane(wave.lanes, lane) and (tags[lane] or cache.is_used):
            entry, key = _entry_for(cache, wave.pointers[lane] + extra)
            if tags[lane]:
                cache.is_used = True
                entry[0] = i64(tags[lane]) << 32 | key | i64(data[lane]) & 0xFFFF
            elif entry[0] & 0xFFFF_0000 == key:
                entry[0] = 0


@helper
def load_tags(wave: Wave, cache_address: Immediate, tags: Row, data: Row, extra: Immediate) -> None:
    cache = _cache_at(cache_address)
    for lane in range(LANES):
        if has_lane(wave.lanes, lane):
            entry, key = _entry_for(cache, wave.pointers[lane] + extra)
            held = entry[0] if cache.is_used else 0
            tags[lane] = held >> 32 if held & 0xFFFF_FFFF == key | i64(data[lane]) & 0xFFFF else 0
