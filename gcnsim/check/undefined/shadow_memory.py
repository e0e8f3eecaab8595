"""The shadow state of LDS and scratch, and the checks of places where undefined bits do harm.

Memory's shadow has a bit set where the data is defined, so that untouched pages mean "never
written". That of global memory is in `shadow_global`.
"""

from enum import IntEnum
from typing import Any

import numba

from gcnsim.check.log import report
from gcnsim.check.undefined.shadow import (
    ONES,
    ORIGIN_SHIFT,
    OriginKind,
    define_lanes,
    dwords_at,
    layout_at,
    refresh_summary,
    summary_at,
    undefined_lanes,
)
from gcnsim.check.undefined.shadow_global import (
    is_defined_in_global,
    shadows_at,
    undefined_in_global,
)
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import field, has_lane, lane_bit, low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import find_region, region_for
from gcnsim.semantics.primitives import (
    address_of,
    at,
    clear,
    compiled,
    copy_bytes,
    keep_branch,
    load,
    store,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.simd import (
    Vector,
    dwords_of_row,
    flags_of,
    greatest,
    lane_numbers,
    lanes_where,
    pointers_of,
    viewed,
    where,
)
from gcnsim.semantics.state import (
    ALL_LANES,
    BOUNCE,
    LANES,
    REGISTERS,
    ROW_BYTES,
    TEMPORARIES,
    VGPRS,
    WIDEST_ACCESS,
    Access,
    PointerLayout,
    Wave,
    context_at,
    offsets_of,
)
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

_PAST_THE_END = OriginKind.PAST_THE_END << ORIGIN_SHIFT
_INACTIVE_LANE = OriginKind.INACTIVE_LANE << ORIGIN_SHIFT
_TEMPORARIES, _Distances = TEMPORARIES.start, Vector(u64)
SLACK = 64  # bytes after a shadow, so that a whole dword can be read at any byte

# The shadow of an LDS or a frame is a count, then its bits, then its origins. LDS counts its
# defined dwords, and a frame the bytes of each lane that may have been written.
MEMORY = struct_of(
    "layout",  # the address of the ShadowLayout
    "initial_bits",  # the address of the shadow with which a wave's registers start
    "initial_origins",  # the address of their origins
    "initial_size",  # how many bytes of those the code can reach
    "id_registers",  # how many VGPRs start with a work-item id
    "lds",  # the address of the shadows of LDS, one for each resident workgroup
    "lds_span",  # bytes of bits in each, and of origins
    "lds_dwords",  # how many the kernel asked for
    "frames",  # the address of the shadows of scratch, one for each resident wave
    "frame_span",  # bytes of bits in each, and of origins
    "waves_per_group",
    "user_buffers",  # the address of the `Regions` of the user's arrays
    "globals",  # the address of the shadows of global memory
)
_Shadowed = tuple[int, int, int, int]  # a host address and a size; its shadow, and that one's span
_memory_at = struct_at(numba.from_dtype(MEMORY))


class Reach(IntEnum):
    """Which memories an access may reach, as far as is known before it runs."""

    GLOBAL = 0
    LDS = 1
    ANY = 2


@compiled
def _lds_shadow(wave: Wave, memory: Any) -> int:
    first_wave = wave.slot - wave.index
    return memory.lds + first_wave // memory.waves_per_group * (SLACK + 2 * memory.lds_span) + SLACK


@compiled
def _frame_shadow(wave: Wave, memory: Any) -> int:
    return memory.frames + wave.slot * (SLACK + 2 * memory.frame_span) + SLACK


@compiled
def _count(shadow: int) -> Row:
    return at(i64, shadow - SLACK)


@helper
def start_shadow(wave: Wave, memory_address: Immediate) -> None:
    """Mark a new wave's registers and scratch, and a new workgroup's LDS, as undefined."""
    memory = _memory_at(memory_address)
    layout, registers = layout_at(memory.layout), address_of(wave) + REGISTERS
    copy_bytes(registers + layout.bits, memory.initial_bits, memory.initial_size)
    copy_bytes(registers + layout.origins, memory.initial_origins, memory.initial_size)
    summaries, ids = summary_at(wave, layout, _TEMPORARIES), summary_at(wave, layout, VGPRS)
    for row in range((REGISTERS + memory.initial_size - _TEMPORARIES) // ROW_BYTES):
        summaries[row] = u64(ALL_LANES)
    for row in range(memory.id_registers):
        ids[row] = 0
    if wave.index == 0:
        clear(_lds_shadow(wave, memory) - SLACK, SLACK + 2 * memory.lds_span)
    frame, pitch = _frame_shadow(wave, memory), context_at(wave.context).frame_pitch
    for lane in range(LANES if _count(frame)[0] else 0):
        clear(frame + lane * pitch, _count(frame)[0])
        clear(frame + memory.frame_span + lane * pitch, _count(frame)[0])
    _count(frame)[0] = 0


@compiled
def _shadowed(wave: Wave, memory: Any) -> tuple[_Shadowed, _Shadowed]:
    """Describe the wave's LDS and its frame, in tuples that can stay in the host's registers."""
    context = context_at(wave.context)
    frame_bytes = LANES * context.frame_pitch if context.frame_size else 0
    lds = wave.lds, context.lds_size, _lds_shadow(wave, memory), memory.lds_span
    return lds, (wave.frame, frame_bytes, _frame_shadow(wave, memory), memory.frame_span)


@compiled
def _shadow_of(shadowed: tuple[_Shadowed, _Shadowed], pointer: int) -> tuple[int, int, int]:
    """Return a host address's shadow, the distance to its origin, and its OriginKind; or zeros."""
    start, size, shadow, span = shadowed[0]
    if u64(pointer - start) < u64(size):
        return shadow + pointer - start, span, OriginKind.LDS.value
    start, size, shadow, span = shadowed[1]
    if u64(pointer - start) < u64(size):
        return shadow + pointer - start, span, OriginKind.SCRATCH.value
    return 0, 0, 0


@compiled
def _is_bounced(wave: Wave, pointer: int) -> bool:
    return u64(pointer - address_of(wave) - BOUNCE) < u64(LANES * WIDEST_ACCESS)


@compiled
def _excess(address: int, end: int) -> int:
    """Return the bits of the dword at `address` that a widened load took from past `end`."""
    return ~low_mask(8 * min(max(end - address, 0), 4)) & ONES


@compiled
def _loaded(shadowed: Any, pointer: int, site: int) -> tuple[int, int]:
    """Return the undefined bits of a dword of LDS or scratch, and their origin."""
    shadow, span, kind = _shadow_of(shadowed, pointer)
    bits = i64(~load(u32, shadow)) & ONES if shadow else 0
    if not bits:
        return 0, 0
    return bits, i64(load(u32, shadow + span & ~3)) or kind << ORIGIN_SHIFT | site


@compiled
def _loaded_globally(memory: Any, address: int, size: int, end: int, site: int) -> tuple[int, int]:
    """Do the same for global memory. `end` is that of the buffer, if the load may pass it."""
    bits, kind = undefined_in_global(shadows_at(memory.globals), address, size)
    excess = _excess(address, end) if end else 0
    return bits | excess, _PAST_THE_END | site if excess else kind << ORIGIN_SHIFT | site


@compiled
def _is_lds_defined(wave: Wave, memory: Any) -> bool:
    return _count(_lds_shadow(wave, memory))[0] >= memory.lds_dwords


@compiled
def _is_all_defined(wave: Wave, memory: Any, memories: int, size: int) -> bool:
    """Test quickly whether all that the current access reads is defined. False means maybe not."""
    if memories == Reach.LDS and _is_lds_defined(wave, memory):
        return True
    if wave.layout == PointerLayout.LISTED:
        bounce = viewed(_Distances, pointers_of(wave) - (address_of(wave) + BOUNCE))
        if memories != Reach.GLOBAL or lanes_where(bounce < LANES * WIDEST_ACCESS):
            return False
    elif memories != Reach.GLOBAL:
        pointer = wave.pointers[trailing_zeros(wave.lanes) % u64(LANES)]
        shadow, _, _ = _shadow_of(_shadowed(wave, memory), pointer)
        if shadow:
            return _are_lanes_defined(wave, shadow - pointer, size)
    return is_defined_in_global(wave, shadows_at(memory.globals), size)


@compiled
def _are_lanes_defined(wave: Wave, to_shadow: int, size: int) -> bool:
    defined = u32(ONES)
    for extra in range(0, size, 4):
        lanes = wave.lanes
        while lanes:
            defined &= load(u32, wave.pointers[trailing_zeros(lanes)] + to_shadow + extra)
            lanes &= lanes - u64(1)
    return not ~defined & low_mask(8 * min(size, 4))


@helper
def define_rows(wave: Wave, layout: Immediate, row: Immediate, count: Immediate) -> None:
    for n in range(count):
        define_lanes(wave, layout_at(layout), row + n * ROW_BYTES, wave.lanes)


@helper
def load_shadow(
    wave: Wave,
    memory_address: Immediate,
    memories: Immediate,
    row: Immediate,
    size: Immediate,
    signed: Immediate,
    site: Immediate,
) -> None:
    """Give a load's destination the shadow of the memory that it reads."""
    memory = _memory_at(memory_address)
    layout, all_defined = layout_at(memory.layout), _is_all_defined(wave, memory, memories, size)
    for extra in range(0, size, 4):
        destination = row + extra * LANES
        if all_defined:
            define_lanes(wave, layout, destination, wave.lanes)
            continue
        shadowed, undefined = _shadowed(wave, memory), u64(0)
        for lane in range(LANES):
            if has_lane(wave.lanes, lane):
                pointer, address = wave.pointers[lane], wave.addresses[lane]
                bits, origin = _loaded(shadowed, pointer + extra, site)
                is_global = memories != Reach.LDS and not _shadow_of(shadowed, pointer)[0]
                if is_global and not has_lane(wave.dropped, lane):
                    is_cut = _is_bounced(wave, pointer)
                    end = region_for(wave, address, Access.READ)[1] if is_cut else 0
                    bits, origin = _loaded_globally(
                        memory, address + extra, min(size, 4), end, site
                    )
                if size < 4:
                    bits = field(bits, 0, 8 * size) if signed else bits & low_mask(8 * size)
                dwords_at(wave, layout.bits + destination)[lane] = bits
                dwords_at(wave, layout.origins + destination)[lane] = origin
                undefined |= lane_bit(lane) if bits else u64(0)
        summary = summary_at(wave, layout, destination)
        summary[0] = summary[0] & ~wave.lanes | undefined


@helper
def load_scalars_shadow(
    wave: Wave, memory_address: Immediate, bits: Row, origins: Row, size: Immediate, site: Immediate
) -> None:
    memory, end = _memory_at(memory_address), region_for(wave, wave.addresses[0], Access.READ)[1]
    if wave.addresses[0] + size <= end and not shadows_at(memory.globals).is_active:
        for n in range(size // 4):
            bits[n] = 0
            keep_branch()  # or this would become a call of memset
        return
    for n in range(size // 4):
        address = wave.addresses[0] + 4 * n
        bits[n], origins[n] = _loaded_globally(memory, address, 4, end, site)
        offset, lane = divmod(address - wave.frame_address >> 2, LANES)
        if not end and 0 <= 4 * offset < context_at(wave.context).frame_size:
            pointer = wave.frame + lane * context_at(wave.context).frame_pitch + 4 * offset
            bits[n], origins[n] = _loaded(_shadowed(wave, memory), pointer, site)


@compiled
def _defined_dwords(shadow: int) -> int:
    """Count the defined ones among the one or two aligned dwords that `shadow` touches."""
    first, last = shadow & ~3, shadow + 3 & ~3
    return i64(load(u32, first) == ONES) + i64(last != first and load(u32, last) == ONES)


@compiled
def _define_dwords(wave: Wave, memory: Any, extra: int) -> bool:
    """Define each lane's dword, if they are aligned and in one memory. Return whether they are."""
    lanes = wave.lanes
    if wave.layout == PointerLayout.LISTED or lanes_where(pointers_of(wave) & 3 != 0) & lanes:
        return False
    pointer = wave.pointers[trailing_zeros(lanes) % u64(LANES)]
    (shadow, _, kind), fresh = _shadow_of(_shadowed(wave, memory), pointer), 0
    while lanes and shadow:
        place = wave.pointers[trailing_zeros(lanes)] + extra + shadow - pointer
        fresh, lanes = fresh + (load(u32, place) != ONES), lanes & lanes - u64(1)
        store(u32, place, ONES)
    if kind == OriginKind.LDS:
        _count(_lds_shadow(wave, memory))[0] += fresh
    elif fresh:  # on a fast path, each lane keeps to its own scratch
        within = (
            dwords_of_row(offsets_of(wave)) - lane_numbers() * context_at(wave.context).frame_pitch
        )
        reach = wave.origin - wave.frame + greatest(where(flags_of(wave.lanes), within, 0))
        written = _count(_frame_shadow(wave, memory))
        written[0] = max(written[0], reach + extra + 4)
    return True


@helper
def store_shadow(
    wave: Wave, memory_address: Immediate, memories: Immediate, row: Immediate, size: Immediate
) -> None:
    """Give LDS or scratch the shadow of the rows that are stored. `row` is 0 for a constant."""
    memory = _memory_at(memory_address)
    layout, lds = layout_at(memory.layout), _lds_shadow(wave, memory)
    frame, pitch = _frame_shadow(wave, memory), context_at(wave.context).frame_pitch
    shadowed, lanes, stored = _shadowed(wave, memory), wave.lanes, low_mask(8 * min(size, 4))
    for extra in range(0, size, 4):
        source = row + extra * LANES
        suspects = summary_at(wave, layout, source)[0] & lanes if row else u64(0)
        if not suspects and memories == Reach.LDS and _is_lds_defined(wave, memory):
            continue
        if not suspects and size >= 4 and _define_dwords(wave, memory, extra):
            continue
        for lane in range(LANES):
            shadow, span, kind = _shadow_of(shadowed, wave.pointers[lane] + extra)
            if not shadow or not has_lane(lanes, lane):
                continue
            bits = i64(dwords_at(wave, layout.bits + source)[lane]) & stored if suspects else 0
            before = _defined_dwords(shadow) if kind == OriginKind.LDS else 0
            store(u32, shadow, load(u32, shadow) & ~stored | stored & ~bits)
            if bits:
                store(u32, shadow + span & ~3, dwords_at(wave, layout.origins + source)[lane])
            if kind == OriginKind.LDS:
                _count(lds)[0] += _defined_dwords(shadow) - before
            else:
                reach = shadow + 4 - frame - lane * pitch
                _count(frame)[0] = max(_count(frame)[0], reach if 0 < reach <= pitch else pitch)


@helper
def shuffle_shadow(
    wave: Wave,
    layout_address: Immediate,
    row: Immediate,
    address: Row,
    offset: Immediate,
    site: Immediate,
) -> None:
    """Mark what a backward permute takes from inactive lanes as undefined."""
    layout, lanes = layout_at(layout_address), wave.exec
    for lane in range(0 if lanes == ALL_LANES else LANES):
        if has_lane(lanes, lane) and not has_lane(lanes, (address[lane] + offset >> 2) % LANES):
            dwords_at(wave, layout.bits + row)[lane] = ONES
            dwords_at(wave, layout.origins + row)[lane] = _INACTIVE_LANE | site
            summary_at(wave, layout, row)[0] |= lane_bit(lane)


@helper
def check_defined_store(
    wave: Wave, memory_address: Immediate, row: Immediate, size: Immediate, reporter: Immediate
) -> None:
    """Report lanes that store nothing defined to a user's buffer."""
    memory = _memory_at(memory_address)
    layout, lanes = layout_at(memory.layout), wave.lanes & ~wave.dropped
    stored = low_mask(8 * min(size, 4))
    for extra in range(0, size, 4):
        lanes &= summary_at(wave, layout, row + extra * LANES)[0]
        bits = dwords_at(wave, layout.bits + row + extra * LANES)
        for lane in range(LANES if lanes else 0):
            if bits[lane] & stored != stored:
                lanes &= ~lane_bit(lane)
    for lane in range(LANES if lanes else 0):
        if not find_region(at(i64, memory.user_buffers)[0], wave.addresses[lane])[1]:
            lanes &= ~lane_bit(lane)
    if lanes:
        origin = dwords_at(wave, layout.origins + row)[trailing_zeros(lanes)]
        report(wave, reporter, origin, lanes, 0)


@helper
def check_defined_row(
    wave: Wave, layout_address: Immediate, row: Immediate, reporter: Immediate
) -> None:
    layout = layout_at(layout_address)
    if summary_at(wave, layout, row)[0] & wave.exec:
        refresh_summary(wave, layout, row)
        lanes = undefined_lanes(dwords_at(wave, layout.bits + row), ONES) & wave.exec
        if lanes:
            origin = dwords_at(wave, layout.origins + row)[trailing_zeros(lanes)]
            report(wave, reporter, origin, lanes, 0)


@helper
def check_defined_scalars(
    wave: Wave, bits: Row, origins: Row, count: Immediate, needed: u64, reporter: Immediate
) -> None:
    for n in range(count if needed else 0):
        if bits[n]:
            report(wave, reporter, origins[n], u64(0), 0)
            return


@helper
def check_decision(
    wave: Wave, bits: Row, origins: Row, count: Immediate, settled_by: Row, reporter: Immediate
) -> None:
    """Report an undefined condition. It then counts as defined, so one cause is one finding."""
    undefined = settled = u64(0)
    for n in range(count):
        undefined |= u64(bits[n]) << u64(32 * n)
        settled |= u64(settled_by[n] & ~bits[n])
    if undefined and not settled:
        lanes = undefined if count == 2 else u64(0)
        report(wave, reporter, origins[0 if bits[0] else 1], lanes, 0)
        for n in range(count):
            bits[n] = 0


@helper
def define_scalars(bits: Row, count: Immediate) -> None:
    for n in range(count):
        bits[n] = 0
