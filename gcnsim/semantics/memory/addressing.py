"""The first micro-op of a memory access computes each lane's device address, as hardware does."""

from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.control import stop
from gcnsim.semantics.handlers import AddressParts, helper
from gcnsim.semantics.primitives import compiled, trailing_zeros
from gcnsim.semantics.state import LANES, NEXT, Status, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, i32, i64, u32, u64

# Fields of a buffer descriptor's second and fourth dwords.
SWIZZLE = 1 << 31
ADD_THREAD_ID = 1 << 23


@compiled
def scratch_offset(offset: int, lane: int) -> int:
    """Scratch interleaves the lanes dword by dword."""
    return ((offset >> 2) * LANES + lane) * 4 + (offset & 3)


@compiled
def buffer_base(descriptor: Row) -> int:
    return (descriptor[1] & 0xFFFF) << 32 | descriptor[0]


@helper(address=AddressParts(("low", "high"), {"base": 2}))
def address_global(wave: Wave, low: Row, high: Row, base: i64, offset: Immediate) -> None:
    wave.lanes, wave.dropped = wave.exec, 0
    for lane in range(LANES):
        wave.addresses[lane] = u64(base) + u64(offset) + u64(high[lane] << 32 | low[lane])


@helper(address=AddressParts(("address",), {}))
def address_lds(wave: Wave, address: Row, offset: Immediate) -> None:
    wave.lanes, wave.dropped = wave.exec, 0
    highest = u32(0)
    for lane in range(LANES):
        wave.addresses[lane] = u32(address[lane] + offset)
        highest = max(highest, u32(address[lane] + offset))
    wave.highest = highest


@helper(address=AddressParts(("address",), {"limit": 1}))
def address_bounded_lds(wave: Wave, address: Row, offset: Immediate, limit: u32) -> None:
    """Before GFX9, an address from M0 up is out of range."""
    highest, dropped = u32(0), u64(0)
    for lane in range(LANES):
        wave.addresses[lane] = u32(address[lane] + offset)
        highest = max(highest, u32(address[lane] + offset))
        dropped |= lane_bit(lane) if u32(address[lane] + offset) >= limit else u64(0)
    wave.lanes, wave.dropped = wave.exec, dropped & wave.exec
    wave.highest = u32(0xFFFF_FFFF) if wave.dropped else highest


@helper(address=AddressParts(("address",), {"base": 1, "flat_scratch": 2}))
def address_scratch(
    wave: Wave, address: Row, base: u32, offset: Immediate, flat_scratch: i64
) -> Flow:
    """The registers' sum is unsigned: no immediate makes up for a negative one."""
    wave.lanes, wave.dropped = wave.exec, 0
    negative = u64(0)
    for lane in range(LANES):
        private = i64(i32(address[lane] + base))
        wave.addresses[lane] = flat_scratch + scratch_offset(private + offset, lane)
        negative |= lane_bit(lane) if private < 0 else u64(0)
    if not negative & wave.exec:
        return NEXT
    wave.fault_lane = trailing_zeros(negative & wave.exec)
    wave.fault_base = i32(address[wave.fault_lane] + base)
    return stop(wave, Status.NEGATIVE_BASE)


@helper(address=AddressParts(("indices", "offsets"), {"descriptor": 4, "base_offset": 1}))
def address_buffer(
    wave: Wave,
    descriptor: Row,
    indices: Row,
    offsets: Row,
    base_offset: u32,
    offset: Immediate,
    extra: Immediate,
    indexed: Immediate,
    formatted: Immediate,
    format_word: u32,
    size: u32,
) -> None:
    """Address the `size` bytes that lie `extra` bytes into each lane's access.

    The VGPR's offset and the immediate add up in 32 bits, but `extra` does not wrap: an access that
    starts out of range stays so. `format_word` is the descriptor's last dword, or what a typed
    access puts in its place.

    A raw access must end within the buffer, counting SOFFSET. The manual says otherwise, but AMD's
    libraries rely on it.
    """
    base, records = buffer_base(descriptor) + base_offset, descriptor[2]
    stride, data_format = descriptor[1] >> 16 & 0x3FFF, format_word >> 15 & 15
    swizzled, per_thread = descriptor[1] & SWIZZLE != 0, descriptor[3] & ADD_THREAD_ID != 0
    unbound = data_format == 0
    if per_thread and not formatted:
        stride, unbound = stride | data_format << 14, False
    if has_a_row_for_each_dword(descriptor) and not (indexed or unbound):
        for lane in range(LANES):
            within = i64(u32(offsets[lane] + offset)) + extra
            wave.addresses[lane] = base + scratch_offset(within, lane)
        wave.lanes, wave.dropped = wave.exec, 0
        return
    group_bits = _group_bits(descriptor)
    by_index = stride != 0 and (indexed != 0 or swizzled)
    checked = not per_thread or indexed != 0
    last = i64(records) - (1 if by_index else i64(base_offset) + i64(size))
    dropped = u64(0)
    for lane in range(LANES):
        index = i64(indices[lane]) + (lane if per_thread else 0)
        within = i64(u32(offsets[lane] + offset)) + extra
        if swizzled:
            row = (index >> group_bits) * stride + (within & ~3) << group_bits
            place = row + (index & (1 << group_bits) - 1) * 4 + (within & 3)
        else:
            place = index * stride + within
        wave.addresses[lane] = base + place
        outside = unbound | checked & ((index if by_index else within) > last)
        dropped |= lane_bit(lane) if outside else u64(0)
    wave.lanes, wave.dropped = wave.exec, dropped & wave.exec


# Scalar accesses are made as lane 0. They ignore the two low bits of each part of the address.


@helper(address=AddressParts((), {"base": 2, "step": 1}))
def address_scalar(wave: Wave, base: i64, step: u32, scale: Immediate, offset: Immediate) -> None:
    wave.lanes, wave.dropped = 1, 0
    wave.addresses[0] = (base & ~3) + (step * scale & ~3) + (offset & ~3)


@helper(address=AddressParts((), {"descriptor": 4, "step": 1}))
def address_scalar_buffer(
    wave: Wave, descriptor: Row, step: u32, offset: Immediate, size: Immediate
) -> None:
    limit = max(descriptor[1] >> 16 & 0x3FFF, 1) * descriptor[2]
    within = (step & ~3) + (offset & ~3)
    last_dword = within + size - 4
    wave.lanes, wave.dropped = 1, within < 0 or last_dword >= limit
    wave.addresses[0] = (buffer_base(descriptor) & ~3) + within


@compiled
def is_laid_out_as_scratch(descriptor: Row) -> bool:
    return descriptor[1] & SWIZZLE != 0 and descriptor[3] & ADD_THREAD_ID != 0


@compiled
def _group_bits(descriptor: Row) -> int:
    return 3 + (descriptor[3] >> 21 & 3)  # 8 to 64 records are interleaved


@compiled
def has_a_row_for_each_dword(descriptor: Row) -> bool:
    """Test for the layout that compilers give scratch: all lanes in one group, and no stride."""
    return is_laid_out_as_scratch(descriptor) and 1 << _group_bits(descriptor) == LANES
