"""The shadow state of global memory, which only memory that may be undefined has.

The device keeps a shadow of its heap, and one of each allocation that the host has not filled.
Other memory is defined when a launch starts. A page of it gets a shadow, for that launch, once
undefined data is stored there. A shadow has a byte for each byte, and no origins.
"""

from typing import Any

import numba

from gcnsim.check.allocator.blocks import GRANULE
from gcnsim.check.allocator.calls import call_in
from gcnsim.check.context import CheckContext, LaunchFacts, Shadows
from gcnsim.check.undefined.shadow import ONES, OriginKind, dwords_at, layout_at, summary_at
from gcnsim.engine.pinned.table import find_span, span_at, table_at
from gcnsim.engine.raw_memory import new_struct, struct_of, untouched_memory
from gcnsim.engine.regions import Region, Regions
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import find_region, region_for
from gcnsim.semantics.primitives import at, compare_and_swap, compiled, load, store, struct_at
from gcnsim.semantics.state import LANES, SHARED_APERTURE, Access, PointerLayout, Wave
from gcnsim.semantics.types import Immediate, Row, i64, u8, u32, u64

_PAGE, _PAGES, _MOST_PROBES = 1 << 12, 1 << 14, 32
_MOST_FRESH = 1 << 24  # bytes of a new block that are marked as undefined
_SHADOWS = struct_of(
    "is_active",  # whether any global memory has a shadow
    "allocations",  # the address of a `Regions`, whose host memory has a bit set where defined
    "heap_start",
    "heap_size",
    "heap_shadow",  # a set bit is undefined, here and in the pages
    "runtime_start",  # the runtime's buffers have no shadow, since the host writes to them
    "runtime_size",
    "pinned",  # the address of the table of pinned memory, which loses its shadow likewise, or 0
    "pages",  # the address of the pages' shadows, which a hash table of their numbers follows
    "has_pages",
)
shadows_at = struct_at(numba.from_dtype(_SHADOWS))


class GlobalShadow:
    """The shadows of global memory, as the launches of one translation find them."""

    def __init__(self, context: CheckContext) -> None:
        self._state = new_struct(_SHADOWS, is_active=True, has_pages=True)
        self.address = int(self._state.ctypes.data)
        self._runtime, self._pinned = context.runtime_memory, context.pinned_table
        self._allocations = Regions()
        self._kept: list[object] = []  # for as long as waves may use them
        context.on_begin.append(self._begin)
        context.on_shadows.append(self._take)
        context.on_finish.append(self._kept.clear)

    def _begin(self, launch: LaunchFacts) -> None:
        heap, runtime = launch.heap_shadow, self._runtime
        if not (heap or self._state["is_active"]):
            return
        if self._state["has_pages"]:
            self._pages = untouched_memory(_PAGES * (_PAGE + 8))
        self._kept.append(heap)
        self._allocations.clear()
        self._state[()] = (
            bool(heap),
            self._allocations.address,
            *((heap[0], heap[1].size, heap[1].ctypes.data) if heap else (0, 0, 0)),
            runtime.start,
            len(runtime),
            self._pinned,
            self._pages.ctypes.data,
            False,
        )

    def _take(self, shadows: Shadows) -> None:
        if shadows:
            self._kept.append(shadows)
            regions = (Region(a, a + s.size, s.ctypes.data, True) for a, s in shadows.items())
            self._allocations.replace(regions)
            self._state["is_active"] = True


@compiled
def _page_shadow(shadows: Any, page: int, adds: bool) -> int:
    """Return a page's shadow, or 0. If `adds`, it is given one while there is room."""
    first = page * 0x9E37_79B1 >> 16
    for probe in range(_MOST_PROBES if adds or shadows.has_pages else 0):
        index = first + probe & _PAGES - 1
        key = shadows.pages + _PAGES * _PAGE + 8 * index
        if adds and not at(i64, key)[0] and compare_and_swap(key, i64(0), page):
            shadows.is_active = shadows.has_pages = True
        held = at(i64, key)[0]
        if held == page:
            return shadows.pages + index * _PAGE
        if not held:
            break
    return 0


@compiled
def _find(shadows: Any, address: int, adds: bool) -> tuple[int, int, int, int]:
    """Return a span around an address, the distance to its shadow or 0, and its OriginKind."""
    start, size = shadows.heap_start, shadows.heap_size
    if u64(address - start) < u64(size):
        return start, start + size, shadows.heap_shadow - start, OriginKind.HEAP.value
    start, size = shadows.runtime_start, shadows.runtime_size
    if u64(address - start) < u64(size):
        return start, start + size, 0, 0
    span = find_span(shadows.pinned, address)
    if span and table_at(shadows.pinned).host_has_written:
        return span_at(span).start, span_at(span).end, 0, 0
    if address >= SHARED_APERTURE:
        return SHARED_APERTURE, address + (1 << 32), 0, 0
    start, end, distance = find_region(at(i64, shadows.allocations)[0], address)
    if end:
        return start, end, distance, OriginKind.ALLOCATION.value
    start, shadow = address & -_PAGE, _page_shadow(shadows, address // _PAGE, adds)
    return start, start + _PAGE, shadow - start if shadow else 0, OriginKind.STORED.value


@compiled
def _inversion(kind: int) -> int:
    """Return the bits to flip in a shadow, so that a set one stands for undefined."""
    return ONES if kind == OriginKind.ALLOCATION else 0


@compiled
def undefined_in_global(shadows: Any, address: int, size: int) -> tuple[int, int]:
    """Return the undefined bits of up to four bytes, and their OriginKind."""
    bits, origin = 0, 0
    for byte in range(size if shadows.is_active else 0):
        _, end, distance, kind = _find(shadows, address + byte, False)
        if byte == 0 and size == 4 and address + 4 <= end:
            return i64(load(u32, address + distance)) ^ _inversion(kind) if distance else 0, kind
        if distance:
            found = (i64(load(u8, address + byte + distance)) ^ _inversion(kind)) & 0xFF
            bits, origin = bits | found << 8 * byte, kind if found else origin
    return bits, origin


@compiled
def is_defined_in_global(wave: Wave, shadows: Any, size: int) -> bool:
    """Test quickly whether all that the current access reads is defined. False means maybe not."""
    runs, size = (1, size * LANES) if wave.layout == PointerLayout.DENSE else (LANES, size)
    start, end, distance, kind, found = 0, 0, 0, 0, 0
    for lane in range(runs if shadows.is_active else 0):
        address = wave.addresses[lane]
        if has_lane(wave.lanes, lane):
            if not start <= address <= end - size:
                start, end, distance, kind = _find(shadows, address, False)
                if not distance and not shadows.has_pages:  # so none of its buffer has a shadow
                    start, end, _ = region_for(wave, address, Access.READ)
            if address + size > end or (distance and size % 4):
                return False
            for extra in range(0, size if distance else 0, 4):
                found |= i64(load(u32, address + distance + extra)) ^ _inversion(kind)
    return not found


@compiled
def _define_run(shadows: Any, address: int, size: int) -> bool:
    """Define consecutive dwords, if they have one shadow or none. Return whether they do."""
    _, end, distance, kind = _find(shadows, address, False)
    for offset in range(0, size if distance and address + size <= end else 0, 4):
        store(u32, address + distance + offset, _inversion(kind))
    return address + size <= end


@compiled
def _store_bytes(shadows: Any, address: int, size: int, bits: int) -> None:
    """Write byte by byte, since the next byte may be another host thread's, or another page's."""
    for byte in range(size):
        undefined = bits >> 8 * byte & 0xFF
        _, _, distance, kind = _find(shadows, address + byte, undefined != 0)
        if distance:
            store(u8, address + byte + distance, undefined ^ _inversion(kind))


@helper
def store_global_shadow(
    wave: Wave, state: Immediate, layout_address: Immediate, row: Immediate, size: u32
) -> None:
    """Give global memory the shadow of the rows that are stored. `row` is 0 if all is defined."""
    shadows, layout = shadows_at(state), layout_at(layout_address)
    lanes, start, end, distance, kind = wave.lanes & ~wave.dropped, 0, 0, 0, 0
    suspects = u64(0)
    for extra in range(0, i64(size) if row else 0, 4):
        suspects |= summary_at(wave, layout, row + extra * LANES)[0] & lanes
    if not suspects and not shadows.is_active:
        return
    is_run = not suspects and wave.layout == PointerLayout.DENSE
    if is_run and _define_run(shadows, wave.addresses[0], i64(size) * LANES):
        return
    for extra in range(0, i64(size), 4):
        source, width = row + extra * LANES, min(i64(size) - extra, 4)
        for lane in range(LANES):
            if not has_lane(lanes, lane):
                continue
            address = wave.addresses[lane] + extra
            bits = i64(dwords_at(wave, layout.bits + source)[lane]) if suspects else 0
            if not start <= address < end or (bits and kind and not distance):
                start, end, distance, kind = _find(shadows, address, bits != 0 and width == 4)
            if kind and (width < 4 or address + 4 > end):
                _store_bytes(shadows, address, width, bits)
            elif distance:
                store(u32, address + distance, bits ^ _inversion(kind))


@helper
def undefine_blocks(state: Immediate, call_state: Row) -> None:
    """Mark malloc's new blocks as undefined, as far as a widened load may read them."""
    shadows, call = shadows_at(state), call_in(call_state)
    for lane in range(LANES):
        if has_lane(call.lanes, lane):
            shadow = shadows.heap_shadow + call.addresses[lane] - shadows.heap_start
            for offset in range(0, min(call.sizes[lane], _MOST_FRESH), GRANULE):
                store(i64, shadow + offset, -1)
