"""The last micro-op of a formatted buffer access converts between memory and four components.

The format is the last dword of a buffer descriptor, or one that stands in for it.
"""

from enum import IntEnum

from gcnsim.semantics.alu.conversion import to_snorm, to_unorm
from gcnsim.semantics.bits import clamped, field, has_lane, low_mask
from gcnsim.semantics.control import stop
from gcnsim.semantics.floats import is_nan, to_integer
from gcnsim.semantics.halves import from_half, to_half, to_half_toward_zero
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import bits_of, compiled, from_bits, load, store
from gcnsim.semantics.state import LANES, NEXT, Access, Status, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, f32, f64, i16, i32, i64, u8, u16, u32


class Number(IntEnum):
    """The number formats that a buffer descriptor can name."""

    UNORM = 0
    SNORM = 1
    USCALED = 2
    SSCALED = 3
    UINT = 4
    SINT = 5
    RESERVED = 6
    FLOAT = 7


# For each data format, the bits of x, y, z and w, from the low end of memory.
_COMPONENTS = (
    (0, 0, 0, 0), (8, 0, 0, 0), (16, 0, 0, 0), (8, 8, 0, 0),
    (32, 0, 0, 0), (16, 16, 0, 0), (11, 11, 10, 0), (10, 11, 11, 0),
    (2, 10, 10, 10), (10, 10, 10, 2), (8, 8, 8, 8), (32, 32, 0, 0),
    (16, 16, 16, 16), (32, 32, 32, 0), (32, 32, 32, 32), (0, 0, 0, 0),
)  # fmt: skip
_ONE, _FIRST_COMPONENT = 1, 4  # selectors
_NO_REGISTER = 4


def typed_format(data_format: int, number_format: int) -> int:
    """Return the format word of an MTBUF instruction, whose components are in order."""
    in_order = sum(_FIRST_COMPONENT + n << 3 * n for n in range(4))
    return data_format << 15 | number_format << 12 | in_order


@compiled
def _unpacked(format_word: int) -> tuple[tuple[int, int, int, int], int]:
    return _COMPONENTS[format_word >> 15 & 15], format_word >> 12 & 7


@compiled
def _is_integer(number: int) -> bool:
    return number == Number.UINT or number == Number.SINT


@compiled
def _exists(format_word: int) -> bool:
    (x, _, _, w), number = _unpacked(format_word)
    if number == Number.FLOAT and (x in (2, 8) or w == 2):
        return False
    return format_word >> 15 & 15 != 15 and (x == 0 or number != Number.RESERVED)


@compiled
def _register_for(format_word: int, component: int) -> int:
    """Find the first register that a load puts the component in, and a store takes it from."""
    for register in range(4):
        if format_word >> 3 * register & 7 == _FIRST_COMPONENT + component:
            return register
    return _NO_REGISTER


@helper(defines=1)
def format_size(wave: Wave, size: Row, format_word: u32, access: Immediate) -> Flow:
    sizes, usable = _unpacked(format_word)[0], _exists(format_word)
    size[0] = (sizes[0] + sizes[1] + sizes[2] + sizes[3]) // 8
    for n in range(4):
        if access == Access.WRITE and sizes[n] and _register_for(format_word, n) == _NO_REGISTER:
            usable = False  # what hardware would store there is not documented
    if not usable:
        wave.fault_address = format_word
        return stop(wave, Status.BAD_FORMAT)
    return NEXT


@compiled
def _decoded(raw: int, size: int, number: int) -> int:
    signed = field(raw, 0, size)
    if size == 32 or number == Number.UINT:
        return raw
    if number == Number.SINT:
        return signed
    if number == Number.UNORM:
        value = raw / low_mask(size)
    elif number == Number.SNORM:
        value = max(signed / low_mask(size - 1), -1.0)
    elif number == Number.FLOAT:  # the smaller ones are halves without a sign or the low bits
        value = from_half(raw if size == 16 else raw << 15 - size)
    else:
        value = f64(raw if number == Number.USCALED else signed)
    return i64(bits_of(f32(value)))


@compiled
def _encoded(bits: int, size: int, number: int) -> int:
    value, largest = f64(from_bits(f32(0), bits)), low_mask(size)
    if size == 32:
        return bits
    if number == Number.UINT:
        return clamped(u32(bits), 0, largest)
    if number == Number.SINT:
        return clamped(i32(bits), ~(largest >> 1), largest >> 1)
    if number == Number.UNORM:
        return to_unorm(value, f64(largest))
    if number == Number.SNORM:
        return to_snorm(value, f64(largest >> 1))
    if number == Number.USCALED:
        return to_integer(value, 0.0, f64(largest))
    if number == Number.SSCALED:
        return to_integer(value, f64(~(largest >> 1)), f64(largest >> 1))
    if size == 16:
        return i64(to_half(value))
    return i64(to_half_toward_zero(value) >> 15 - size) if value > 0 or is_nan(value) else 0


@compiled
def _read_bits(pointer: int, start: int, size: int) -> int:
    window = 0
    for byte in range(start >> 3, start + size + 7 >> 3):
        window |= load(u8, pointer + byte) << 8 * (byte - (start >> 3))
    return window >> (start & 7) & low_mask(size)


@compiled
def _component(pointer: int, format_word: int, selector: int) -> int:
    sizes, number = _unpacked(format_word)
    if selector == _ONE:
        return 1 if _is_integer(number) else i64(bits_of(f32(1)))
    component = selector - _FIRST_COMPONENT & 3  # LLVM must see that no IndexError can be raised
    start, size = 0, sizes[component]
    if selector < _FIRST_COMPONENT or not size:
        return 0
    for earlier in range(component):
        start += sizes[earlier & 3]
    return _decoded(_read_bits(pointer, start, size), size, number)


@compiled
def _narrowed(bits: int, format_word: int) -> int:
    sizes, number = _unpacked(format_word)
    if _is_integer(number):
        return bits
    value = f64(from_bits(f32(0), bits))
    return i64(to_half_toward_zero(value) if sizes[0] == 32 else to_half(value))


@helper
def load_format(
    wave: Wave, result: Row, format_word: u32, count: Immediate, d16: Immediate
) -> None:
    """Load a row for each component. With `d16` its value is in the low half."""
    for lane in range(LANES):
        if has_lane(wave.lanes, lane):
            for n in range(count):
                bits = _component(wave.pointers[lane], format_word, format_word >> 3 * n & 7)
                result[n * LANES + lane] = _narrowed(bits, format_word) if d16 else bits


@compiled
def _widened(half: int, number: int) -> int:
    if _is_integer(number):
        return i64(i16(half)) if number == Number.SINT else i64(u16(half))
    return i64(bits_of(f32(from_half(u16(half)))))


@helper
def store_format(wave: Wave, data: Row, format_word: u32, count: Immediate, d16: Immediate) -> None:
    """Components that the instruction does not supply are stored as zero."""
    sizes, number = _unpacked(format_word)
    wave.changed_memory = True
    for lane in range(LANES):
        if not has_lane(wave.lanes, lane):
            continue
        pointer, pending, pending_bits = wave.pointers[lane], 0, 0
        for n in range(4):
            register = _register_for(format_word, n)
            if register < count and sizes[n]:
                given = i64(data[register * LANES + lane])
                bits = _widened(given, number) if d16 else given
                pending |= (_encoded(bits, sizes[n], number) & low_mask(sizes[n])) << pending_bits
            pending_bits += sizes[n]
            while pending_bits >= 8:
                store(u8, pointer, pending)
                pointer, pending, pending_bits = pointer + 1, pending >> 8, pending_bits - 8
