"""The second micro-op of a memory access checks each lane's address and translates it.

Afterwards `wave.pointers` holds, for each lane that takes part, bytes that are safe to use. A lane
whose access hardware would drop points at its own zeroed bounce buffer.

A scratch frame is stored lane after lane, not interleaved as the device sees it, so that a wide or
unaligned private access is one run of host bytes.
"""

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.control import ask_host, stop
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.addressing import buffer_base, is_laid_out_as_scratch, scratch_offset
from gcnsim.semantics.primitives import (
    address_of,
    at,
    compiled,
    copy_bytes,
    keep_branch,
    leading_zeros,
    load,
    store,
    trailing_zeros,
)
from gcnsim.semantics.state import (
    ALL_LANES,
    BOUNCE,
    LANES,
    NEXT,
    POISON,
    PRIVATE_APERTURE,
    REGION,
    SHARED_APERTURE,
    STOP,
    WIDEST_ACCESS,
    Access,
    PointerLayout,
    Request,
    Status,
    Wave,
    context_at,
    region_at,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

_REGION_BYTES = REGION.itemsize


@compiled
def _fault(wave: Wave, status: int, lane: int, size: int, access: int) -> int:
    if wave.status == Status.HOST_FAILED:  # as it mapped memory, so the access may be sound
        return STOP
    wave.fault_lane, wave.fault_address = lane, wave.addresses[lane]
    wave.fault_size, wave.fault_access = size, access
    return stop(wave, status)


@compiled
def _bounce(wave: Wave, lane: int, fill: int) -> int:
    buffer = address_of(wave) + BOUNCE + lane * WIDEST_ACCESS
    for offset in range(0, WIDEST_ACCESS, 4):
        store(u32, buffer + offset, fill)
    return buffer


@compiled
def region_for(wave: Wave, address: int, access: int) -> tuple[int, int, int]:
    tables = at(i64, context_at(wave.context).regions)
    return find_region(tables[0 if access == Access.READ else 1], address)


@compiled
def _region_once_mapped(wave: Wave, address: int, access: int) -> tuple[int, int, int]:
    """Look again for an address that is in no region, once the host has tried to map it."""
    wave.request_pc = address
    ask_host(wave, Request.MAP_MEMORY)
    return region_for(wave, address, access)


@compiled
def find_region(table: int, address: int) -> tuple[int, int, int]:
    """Return the start, end and host offset of the region that holds an address, or zeros."""
    low, high = 0, at(i64, table)[0]
    while low < high:
        middle = low + high >> 1
        region = region_at(table + 8 + middle * _REGION_BYTES)
        if address < region.start:
            high = middle
        elif address >= region.end:
            low = middle + 1
        else:
            return region.start, region.end, region.to_host
    return 0, 0, 0


@compiled
def is_widened(address: int, size: int, end: int) -> bool:
    """Test whether a read passes `end` only as far as compilers widen one: to its alignment."""
    alignment = 1 << 64 - leading_zeros(size - 1)
    return address < end and address + size <= end + alignment - 1 & -alignment


@compiled
def _is_aligned(address: int, size: int, access: int) -> bool:
    return access != Access.ATOMIC or address & size - 1 == 0


@compiled
def _has_lane_with(wave: Wave, bits: int) -> bool:
    """Test whether the address of any lane that takes part has any of these bits."""
    found = 0
    for lane in range(LANES if bits else 0):
        found |= -(wave.addresses[lane] & bits) & i64(wave.lanes << u64(LANES - 1 - lane))
    return found < 0


@compiled
def _all_global(wave: Wave, size: int, access: int) -> bool:
    """Translate all lanes at once if, as usual, they lie in one region. Return whether they do."""
    lanes = wave.lanes
    first = wave.addresses[trailing_zeros(lanes) % u64(LANES)]
    start, end, to_host = region_for(wave, first, access)
    misaligned = size - 1 if access == Access.ATOMIC else 0
    if end - start < size or wave.dropped or _has_lane_with(wave, misaligned):
        return False
    wave.layout = PointerLayout.LISTED
    if lanes == ALL_LANES and wave.addresses[LANES - 1] + size == first + LANES * size <= end:
        gaps, expected = 0, first
        for lane in range(LANES):
            gaps |= wave.addresses[lane] ^ expected
            wave.pointers[lane] = expected + to_host
            expected += size
        if not gaps:
            wave.layout, wave.origin = PointerLayout.DENSE, first + to_host
            return True
    trouble, last = u64(0), u64(end - size)
    for lane in range(LANES):
        address = u64(wave.addresses[lane])
        wave.pointers[lane] = address + u64(to_host)
        # The top bit is set if the lane is below the start or past the end.
        trouble |= (address - u64(start) | last - address) & lanes << u64(LANES - 1 - lane)
    return i64(trouble) >= 0


@compiled
def _global_lane(wave: Wave, lane: int, size: int, access: int) -> int:
    address = wave.addresses[lane]
    _, end, to_host = region_for(wave, address, access)
    if not end and not has_lane(wave.dropped, lane):
        _, end, to_host = _region_once_mapped(wave, address, access)
    if has_lane(wave.dropped, lane):
        wave.pointers[lane] = _bounce(wave, lane, 0)
    elif end and address + size <= end:
        if not _is_aligned(address, size, access):
            return _fault(wave, Status.MISALIGNED_ATOMIC, lane, size, access)
        wave.pointers[lane] = address + to_host
    elif end and access == Access.READ and is_widened(address, size, end):
        wave.pointers[lane] = _bounce(wave, lane, POISON)
        copy_bytes(wave.pointers[lane], address + to_host, end - address)
    else:
        return _fault(wave, Status.OUT_OF_BOUNDS, lane, size, access)
    return NEXT


@compiled
def _each_global(wave: Wave, size: int, access: int) -> int:
    wave.layout = PointerLayout.LISTED
    for lane in range(LANES):
        if has_lane(wave.lanes, lane) and _global_lane(wave, lane, size, access) == STOP:
            return STOP
    return NEXT


@compiled
def _in_frame(place: int) -> tuple[int, int]:
    """Convert a place in the interleaved frame to a lane, and an offset in that lane's scratch.

    A place below the frame gives an offset far past its end.
    """
    return place >> 2 & LANES - 1, i64(u64(place) >> u64(8) << u64(2)) + (place & 3)


@compiled
def _private_lane(wave: Wave, lane: int, size: int, access: int) -> int:
    context = context_at(wave.context)
    owner, offset = _in_frame(wave.addresses[lane] - wave.frame_address)
    if offset + size > context.frame_size:
        return _fault(wave, Status.OUTSIDE_FRAME, lane, size, access)
    if not _is_aligned(offset, size, access):
        return _fault(wave, Status.MISALIGNED_ATOMIC, lane, size, access)
    wave.pointers[lane] = wave.frame + owner * context.frame_pitch + offset
    return NEXT


@compiled
def _all_private(wave: Wave, size: int, access: int) -> bool:
    """Translate all lanes at once. Return whether, as usual, they all lie in the frame."""
    context, lanes = context_at(wave.context), wave.lanes
    frame, base, pitch = wave.frame, wave.frame_address, u32(context.frame_pitch)
    last, trouble = context.frame_size - size, 0
    for lane in range(LANES):
        owner, offset = _in_frame(wave.addresses[lane] - base)
        trouble |= last - offset & i64(lanes << u64(LANES - 1 - lane))
        wave.pointers[lane] = frame + i64(u32(owner) * pitch) + offset
    return trouble >= 0 and not wave.dropped and access != Access.ATOMIC


@compiled
def _each_private(wave: Wave, size: int, access: int) -> int:
    wave.layout = PointerLayout.LISTED
    if _all_private(wave, size, access):
        return NEXT
    for lane in range(LANES):
        if has_lane(wave.lanes & wave.dropped, lane):
            wave.pointers[lane] = _bounce(wave, lane, 0)
        elif has_lane(wave.lanes, lane) and _private_lane(wave, lane, size, access) == STOP:
            return STOP
    return NEXT


@helper
def check_global(wave: Wave, size: Immediate, access: Immediate) -> Flow:
    return NEXT if _all_global(wave, size, access) else _each_global(wave, size, access)


@helper
def check_private(wave: Wave, size: Immediate, access: Immediate) -> Flow:
    return _each_private(wave, size, access)


@compiled
def is_private(wave: Wave, descriptor: Row) -> bool:
    """A descriptor laid out for scratch may still point at an ordinary buffer."""
    base = buffer_base(descriptor)
    if not is_laid_out_as_scratch(descriptor) or region_for(wave, base, Access.READ)[1]:
        return False
    is_near_frame = abs(base - wave.frame_address) < 1 << 32
    return is_near_frame or not _region_once_mapped(wave, base, Access.READ)[1]


@helper
def check_buffer(wave: Wave, descriptor: Row, size: u32, access: Immediate) -> Flow:
    if is_private(wave, descriptor):
        return _each_private(wave, i64(size), access)
    return NEXT if _all_global(wave, i64(size), access) else _each_global(wave, i64(size), access)


@helper
def check_lds(wave: Wave, size: Immediate, access: Immediate) -> Flow:
    """Out of range, LDS reads as zero and ignores writes."""
    end = context_at(wave.context).lds_size
    wave.layout, lds = PointerLayout.LISTED, wave.lds
    for lane in range(LANES):
        wave.pointers[lane] = lds + wave.addresses[lane]
    misaligned = size - 1 if access == Access.ATOMIC else 0
    if wave.highest + size <= end and not _has_lane_with(wave, misaligned):
        return NEXT
    for lane in range(LANES):
        address = wave.addresses[lane]
        if not has_lane(wave.lanes, lane):
            continue
        if not _is_aligned(address, size, access):
            return _fault(wave, Status.MISALIGNED_ATOMIC, lane, size, access)
        if has_lane(wave.dropped, lane):
            wave.pointers[lane] = _bounce(wave, lane, 0)
        elif address + size > end:
            wave.pointers[lane] = _bounce(wave, lane, 0)
            if access == Access.READ and address < end:
                copy_bytes(wave.pointers[lane], wave.lds + address, end - address)
    return NEXT


@compiled
def _aperture_of(address: int) -> int:
    """Return the start of the aperture that holds an address, or 0 for global memory."""
    start = address & ~0xFFFF_FFFF
    return start if start in (SHARED_APERTURE, PRIVATE_APERTURE) else 0


@compiled
def _flat_lane(
    wave: Wave, lane: int, flat_scratch: int, immediate: int, size: int, access: int
) -> int:
    """Hardware chooses the aperture before it adds the immediate."""
    base = i64(u64(wave.addresses[lane]) - u64(immediate))
    aperture, offset = _aperture_of(base), wave.addresses[lane] & 0xFFFF_FFFF
    if aperture != _aperture_of(wave.addresses[lane]):
        wave.fault_base = base
        return _fault(wave, Status.CROSSES_APERTURE, lane, size, access)
    if aperture == PRIVATE_APERTURE:
        wave.addresses[lane] = flat_scratch + scratch_offset(offset, lane)
        return _private_lane(wave, lane, size, access)
    if aperture != SHARED_APERTURE:
        return _global_lane(wave, lane, size, access)
    if offset + size > context_at(wave.context).lds_size:
        return _fault(wave, Status.OUTSIDE_LDS, lane, size, access)
    if not _is_aligned(offset, size, access):
        return _fault(wave, Status.MISALIGNED_ATOMIC, lane, size, access)
    wave.pointers[lane] = wave.lds + offset
    return NEXT


@helper
def check_flat(
    wave: Wave,
    flat_scratch: i64,
    is_offset: Immediate,
    offset: Immediate,
    size: Immediate,
    access: Immediate,
) -> Flow:
    if _all_global(wave, size, access):
        return NEXT
    if is_offset:
        flat_scratch = context_at(wave.context).private_base + (u32(flat_scratch >> 32) << 8)
    wave.layout = PointerLayout.LISTED
    for lane in range(LANES):
        if (
            has_lane(wave.lanes, lane)
            and _flat_lane(wave, lane, flat_scratch, offset, size, access) == STOP
        ):
            return STOP
    return NEXT


@compiled
def _is_in_frame(wave: Wave, address: int) -> bool:
    return 0 <= address - wave.frame_address < LANES * context_at(wave.context).frame_size


@helper
def check_scalar(wave: Wave, size: Immediate, access: Immediate, scratch: Immediate) -> Flow:
    """Any scalar load or store may reach the wave's frame, which it sees interleaved."""
    wave.layout = PointerLayout.LISTED
    is_transfer = access != Access.ATOMIC and not wave.dropped
    if scratch or (is_transfer and _is_in_frame(wave, wave.addresses[0])):
        return _private_lane(wave, 0, size, access)
    return _global_lane(wave, 0, size, access)


@compiled
def _load_scalars_from_frame(wave: Wave, result: Row, size: int) -> int:
    for dword in range(size // 4):
        if _private_lane(wave, 0, 4, Access.READ) == STOP:
            return STOP
        result[dword] = load(u32, wave.pointers[0])
        wave.addresses[0] += 4
    return NEXT


@helper
def load_scalars(wave: Wave, result: Row, size: Immediate) -> Flow:
    """Translate and load for s_load_dword*, in one micro-op because every wave runs some."""
    address = wave.addresses[0]
    _, end, to_host = region_for(wave, address, Access.READ)
    if not end and _is_in_frame(wave, address):
        return _load_scalars_from_frame(wave, result, size)
    if not end:
        _, end, to_host = _region_once_mapped(wave, address, Access.READ)
    if not end or (address + size > end and not is_widened(address, size, end)):
        return _fault(wave, Status.OUT_OF_BOUNDS, 0, size, Access.READ)
    if address + size > end:
        for dword in range(size // 4):
            result[dword] = POISON
        copy_bytes(address_of(result), address + to_host, end - address)
    elif size == 4:
        result[0] = load(u32, address + to_host)
    else:
        for offset in range(0, size, 8):
            store(u64, address_of(result) + offset, load(u64, address + to_host + offset))
            keep_branch()  # or this would become a call of memcpy
    return NEXT
