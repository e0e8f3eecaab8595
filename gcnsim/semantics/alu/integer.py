"""Vector integer arithmetic and logic.

A function returns the exact result where it has one: the engine wraps it to the result's type, or
saturates it when the instruction's clamp bit is set.
"""

from gcnsim.semantics.bits import (
    clamped,
    field,
    first_one,
    first_one_from_top,
    low_mask,
    sign_run,
)
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import compiled, popcount, reverse_bits, width
from gcnsim.semantics.types import Int, bit, i16, i32, i64, u16, u32, u64


@vector(
    "v_mov_b32",
    "v_accvgpr_read_b32",
    "v_accvgpr_write_b32",
    "v_accvgpr_mov_b32",
    "v_mov_b64",
    copies=True,
)
def v_mov(a: Int) -> Int:
    return a


@vector(bitwise=True)
def v_cndmask_b32(a: u32, b: u32, pick_b: bit) -> u32:
    return b if pick_b else a


@vector("v_add_u16", "v_add_i16", "v_add_u32", "v_add_i32")
def v_add(a: Int, b: Int) -> Int:
    return a + b


@vector("v_sub_u16", "v_sub_i16", "v_sub_u32", "v_sub_i32")
def v_sub(a: Int, b: Int) -> Int:
    return a - b


@vector("v_subrev_u16", "v_subrev_u32")
def v_subrev(a: Int, b: Int) -> Int:
    return b - a


# Carries come from 32-bit comparisons, which vectorise twice as wide as the 64-bit sum would.


@vector
def v_add_co_u32(a: u32, b: u32) -> tuple[u32, bit]:
    return a + b, u32(a + b) < a


@vector
def v_sub_co_u32(a: u32, b: u32) -> tuple[u32, bit]:
    return a - b, b > a


@vector
def v_subrev_co_u32(a: u32, b: u32) -> tuple[u32, bit]:
    return b - a, a > b


@vector
def v_addc_co_u32(a: u32, b: u32, carry: bit) -> tuple[u32, bit]:
    total = a + b + u32(carry)
    return total, (u32(total) < a) | carry & (u32(total) == a)


@vector
def v_subb_co_u32(a: u32, b: u32, borrow: bit) -> tuple[u32, bit]:
    return a - b - u32(borrow), (b > a) | borrow & (a == b)


@vector
def v_subbrev_co_u32(a: u32, b: u32, borrow: bit) -> tuple[u32, bit]:
    return b - a - u32(borrow), (a > b) | borrow & (a == b)


@vector
def v_add3_u32(a: u32, b: u32, c: u32) -> u32:
    return a + b + c


@vector
def v_xad_u32(a: u32, b: u32, c: u32) -> u32:
    return (a ^ b) + c


@vector
def v_lshl_add_u32(a: u32, count: u32, c: u32) -> u32:
    return (a << (count & 31)) + c


@vector
def v_lshl_add_u64(a: u64, count: u32, c: u64) -> u64:
    """A count above 4 is taken as 0."""
    return (a << u64(count & 7 if count & 7 <= 4 else 0)) + c


@vector
def v_add_lshl_u32(a: u32, b: u32, count: u32) -> u32:
    return a + b << (count & 31)


@vector("v_mul_lo_u16", "v_mul_lo_u32")
def v_mul_lo(a: Int, b: Int) -> Int:
    return a * b


@vector("v_mul_hi_u32", "v_mul_hi_i32")
def v_mul_hi(a: Int, b: Int) -> Int:
    return a * b >> 32


@compiled
def _product24(a: int, b: int) -> int:
    return field(a, 0, 24) * field(b, 0, 24)


@vector
def v_mul_u32_u24(a: u32, b: u32) -> u32:
    return _product24(a, b)


@vector
def v_mul_i32_i24(a: i32, b: i32) -> i32:
    return _product24(a, b)


@vector
def v_mul_hi_u32_u24(a: u32, b: u32) -> u32:
    return _product24(a, b) >> 32


@vector
def v_mul_hi_i32_i24(a: i32, b: i32) -> i32:
    return _product24(a, b) >> 32


@vector
def v_mad_u32_u24(a: u32, b: u32, c: u32) -> u32:
    return _product24(a, b) + c


@vector
def v_mad_i32_i24(a: i32, b: i32, c: i32) -> i32:
    return _product24(a, b) + c


@vector("v_mad_u16", "v_mad_i16", "v_mad_legacy_u16", "v_mad_legacy_i16")
def v_mad(a: Int, b: Int, c: Int) -> Int:
    return a * b + c


@vector
def v_mad_u32_u16(a: u16, b: u16, c: u32) -> u32:
    return a * b + c


@vector
def v_mad_i32_i16(a: i16, b: i16, c: i32) -> i32:
    return a * b + c


# No wider type holds these two results, so they take the clamp bit and saturate for themselves.


@vector
def v_mad_u64_u32(a: u32, b: u32, c: u64, clamp: u32) -> tuple[u64, bit]:
    total = a * b + c
    return ~u64(0) if clamp and total < c else total, total < c


@vector
def v_mad_i64_i32(a: i32, b: i32, c: i64, clamp: u32) -> tuple[i64, bit]:
    """The mask is bit 64 of the exact sum."""
    total = i64(u64(a * b) + u64(c))  # numba assumes that signed sums do not overflow
    overflows = (a * b ^ total) & (c ^ total) < 0
    limit = c >> 63 ^ 0x7FFF_FFFF_FFFF_FFFF
    return limit if clamp and overflows else total, (total < 0) != overflows


def _sized(name: str) -> list[str]:
    return [f"{name}_{kind}" for kind in ("i16", "u16", "i32", "u32")]


@vector(*_sized("v_min"))
def v_min(a: Int, b: Int) -> Int:
    return min(a, b)


@vector(*_sized("v_max"))
def v_max(a: Int, b: Int) -> Int:
    return max(a, b)


@vector(*_sized("v_min3"))
def v_min3(a: Int, b: Int, c: Int) -> Int:
    return min(a, b, c)


@vector(*_sized("v_max3"))
def v_max3(a: Int, b: Int, c: Int) -> Int:
    return max(a, b, c)


@vector(*_sized("v_med3"))
def v_med3(a: Int, b: Int, c: Int) -> Int:
    return max(min(a, b), min(max(a, b), c))


@vector(bitwise=True)
def v_not_b32(a: u32) -> u32:
    return ~a


@vector(bitwise=True)
def v_and_b32(a: u32, b: u32) -> u32:
    return a & b


@vector(bitwise=True)
def v_or_b32(a: u32, b: u32) -> u32:
    return a | b


@vector(bitwise=True)
def v_xor_b32(a: u32, b: u32) -> u32:
    return a ^ b


@vector(bitwise=True)
def v_xnor_b32(a: u32, b: u32) -> u32:
    return ~(a ^ b)


@vector(bitwise=True)
def v_or3_b32(a: u32, b: u32, c: u32) -> u32:
    return a | b | c


@vector(bitwise=True)
def v_and_or_b32(a: u32, b: u32, c: u32) -> u32:
    return a & b | c


@vector(bitwise=True)
def v_lshl_or_b32(a: u32, count: u32, c: u32) -> u32:
    return a << (count & 31) | c


@vector("v_lshlrev_b16", "v_lshlrev_b32", "v_lshlrev_b64", bitwise=True)
def v_lshlrev(count: u32, a: Int) -> Int:
    return a << (count & width(a) - 1)


@vector(
    *("v_lshrrev_b16", "v_lshrrev_b32", "v_lshrrev_b64"),
    *("v_ashrrev_i16", "v_ashrrev_i32", "v_ashrrev_i64"),
    bitwise=True,
)
def v_shrrev(count: u32, a: Int) -> Int:
    return a >> (count & width(a) - 1)


@vector("v_bfe_u32", "v_bfe_i32", bitwise=True)
def v_bfe(a: Int, start: u32, size: u32) -> Int:
    return field(a, start & 31, size & 31)


@vector(bitwise=True)
def v_bfi_b32(mask: u32, insert: u32, base: u32) -> u32:
    return mask & insert | ~mask & base


@vector
def v_bfm_b32(size: u32, start: u32) -> u32:
    return low_mask(size & 31) << (start & 31)


@vector(bitwise=True)
def v_bfrev_b32(a: u32) -> u32:
    return reverse_bits(a)


@vector(bitwise=True)
def v_alignbit_b32(high: u32, low: u32, count: u32) -> u32:
    return (high << 32 | low) >> (count & 31)


@vector(bitwise=True)
def v_alignbyte_b32(high: u32, low: u32, count: u32) -> u32:
    """Only two bits of the count matter, as later manuals say. The CDNA1 manual says five."""
    return (high << 32 | low) >> 8 * (count & 3)


@compiled
def _permuted_byte(source: int, selector: int) -> int:
    if selector < 8:
        return source >> 8 * selector & 0xFF
    if selector < 12:
        return (source >> 16 * (selector - 8) + 15 & 1) * 0xFF
    return 0 if selector == 12 else 0xFF


@vector(bitwise=True)
def v_perm_b32(high: u32, low: u32, selectors: u32) -> u32:
    result = 0
    for shift in range(0, 32, 8):
        result |= _permuted_byte(i64(high << 32 | low), selectors >> shift & 0xFF) << shift
    return result


@vector
def v_bcnt_u32_b32(a: u32, base: u32) -> u32:
    return popcount(a) + base


@vector
def v_mbcnt_lo_u32_b32(mask: u32, base: u32, lane: u32) -> u32:
    return popcount(u32(mask & low_mask(lane))) + base


@vector
def v_mbcnt_hi_u32_b32(mask: u32, base: u32, lane: u32) -> u32:
    return popcount(u32(mask & low_mask(lane) >> 32)) + base


@vector
def v_ffbh_u32(a: u32) -> i32:
    return first_one_from_top(a)


@vector
def v_ffbh_i32(a: i32) -> i32:
    return sign_run(a)


@vector
def v_ffbl_b32(a: u32) -> i32:
    return first_one(a)


@vector
def v_sat_pk_u8_i16(a: i32) -> u32:
    return clamped(a >> 16, 0, 255) << 8 | clamped(i16(a), 0, 255)


@vector
def v_cvt_pk_u16_u32(low: u32, high: u32) -> u32:
    return clamped(high, 0, 0xFFFF) << 16 | clamped(low, 0, 0xFFFF)


@vector
def v_cvt_pk_i16_i32(low: i32, high: i32) -> u32:
    return clamped(high, -0x8000, 0x7FFF) << 16 | u16(clamped(low, -0x8000, 0x7FFF))


@vector("v_bitop3_b16", "v_bitop3_b32", bitwise=True)
def v_bitop3(a: Int, b: Int, c: Int, table: u32) -> Int:
    result = 0
    for row in range(8):
        matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= i64(matches) if table >> row & 1 else 0
    return result


@vector
def v_ashr_pk_i8_i32(low: i32, high: i32, count: u32) -> u16:
    count &= 31
    return (
        clamped(high >> i32(count), -128, 127) << 8 | clamped(low >> i32(count), -128, 127) & 0xFF
    )


@vector
def v_ashr_pk_u8_i32(low: i32, high: i32, count: u32) -> u16:
    count &= 31
    return clamped(high >> i32(count), 0, 255) << 8 | clamped(low >> i32(count), 0, 255)


@vector
def v_prng_b32(state: u32) -> u32:
    return state << 1 ^ (197 if state >> 31 else 0)
