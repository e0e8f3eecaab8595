"""Scalar arithmetic and logic.

A `bit` result is SCC. A result beyond the instruction's own destinations is EXEC.
"""

import operator
from collections.abc import Callable

from gcnsim.semantics.bits import field, first_one, first_one_from_top, low_mask, sign_run
from gcnsim.semantics.handlers import scalar
from gcnsim.semantics.primitives import compiled, like, popcount, reverse_bits, width
from gcnsim.semantics.types import Int, bit, i8, i16, i32, i64, u32, u64


@compiled
def _with_carry(total: int) -> tuple[int, bool]:
    return total, total >> 32 != 0


@compiled
def _with_overflow(total: int) -> tuple[int, bool]:
    return total, total != i32(total)


@compiled
def _with_nonzero(model: int, value: int) -> tuple[int, bool]:
    return like(model, value), like(model, value) != 0


@scalar("s_movk_i32")
@scalar("s_mov_b32", "s_mov_b64", copies=True)
def s_mov(a: Int) -> Int:
    return a


@scalar("s_cmov_b32", "s_cmov_b64", "s_cmovk_i32", bitwise=True)
def s_cmov(a: Int, old: Int, scc: bit) -> Int:
    return a if scc else old


@scalar("s_cselect_b32", "s_cselect_b64", bitwise=True)
def s_cselect(a: Int, b: Int, scc: bit) -> Int:
    return a if scc else b


@scalar
def s_add_u32(a: u32, b: u32) -> tuple[u32, bit]:
    return _with_carry(a + b)


@scalar
def s_sub_u32(a: u32, b: u32) -> tuple[u32, bit]:
    return _with_carry(a - b)


@scalar
def s_addc_u32(a: u32, b: u32, scc: bit) -> tuple[u32, bit]:
    return _with_carry(a + b + u32(scc))


@scalar
def s_subb_u32(a: u32, b: u32, scc: bit) -> tuple[u32, bit]:
    return _with_carry(a - b - u32(scc))


@scalar
def s_add_i32(a: i32, b: i32) -> tuple[i32, bit]:
    return _with_overflow(a + b)


@scalar
def s_addk_i32(old: i32, b: i32) -> tuple[i32, bit]:
    return _with_overflow(old + b)


@scalar
def s_sub_i32(a: i32, b: i32) -> tuple[i32, bit]:
    return _with_overflow(a - b)


def _define_shifted_add(shift: int) -> None:
    @scalar(f"s_lshl{shift}_add_u32")
    def s_lshl_add(a: u32, b: u32) -> tuple[u32, bit]:
        return _with_carry((a << shift) + b)


for _shift in (1, 2, 3, 4):
    _define_shifted_add(_shift)


@scalar
def s_mul_i32(a: i32, b: i32) -> i32:
    return a * b


@scalar
def s_mulk_i32(old: i32, b: i32) -> i32:
    return old * b


@scalar("s_mul_hi_u32", "s_mul_hi_i32")
def s_mul_hi(a: Int, b: Int) -> Int:
    return a * b >> 32


@scalar("s_min_i32", "s_min_u32")
def s_min(a: Int, b: Int) -> tuple[Int, bit]:
    return min(a, b), a < b


@scalar("s_max_i32", "s_max_u32")
def s_max(a: Int, b: Int) -> tuple[Int, bit]:
    return max(a, b), a > b


@scalar
def s_abs_i32(a: i32) -> tuple[i32, bit]:
    return _with_nonzero(a, abs(i64(a)))


@scalar
def s_absdiff_i32(a: i32, b: i32) -> tuple[i32, bit]:
    return _with_nonzero(a, abs(i64(i32(a - b))))


def _define_logic(name: str, operation: Callable[[int, int], int]) -> None:
    apply = compiled(operation)

    def plain(a: Int, b: Int) -> tuple[Int, bit]:
        return _with_nonzero(a, apply(a, b))

    def saveexec(a: u64, exec_mask: u64) -> tuple[u64, u64, bit]:
        result = apply(a, exec_mask)
        return exec_mask, result, result != 0

    def wrexec(a: u64, exec_mask: u64) -> tuple[u64, u64, bit]:
        result = apply(a, exec_mask)
        return result, result, result != 0

    scalar(f"s_{name}_saveexec_b64", bitwise=True)(saveexec)
    if not name.endswith("n1"):
        scalar(f"s_{name}_b32", f"s_{name}_b64", bitwise=True)(plain)
    if name.startswith("andn"):
        scalar(f"s_{name}_wrexec_b64", bitwise=True)(wrexec)


_define_logic("and", lambda a, b: a & b)
_define_logic("or", lambda a, b: a | b)
_define_logic("xor", lambda a, b: a ^ b)
_define_logic("andn1", lambda a, b: ~a & b)
_define_logic("andn2", lambda a, b: a & ~b)
_define_logic("orn1", lambda a, b: ~a | b)
_define_logic("orn2", lambda a, b: a | ~b)
_define_logic("nand", lambda a, b: ~(a & b))
_define_logic("nor", lambda a, b: ~(a | b))
_define_logic("xnor", lambda a, b: ~(a ^ b))


@scalar("s_not_b32", "s_not_b64", bitwise=True)
def s_not(a: Int) -> tuple[Int, bit]:
    return _with_nonzero(a, ~a)


@scalar("s_lshl_b32", "s_lshl_b64", bitwise=True)
def s_lshl(a: Int, count: u32) -> tuple[Int, bit]:
    return _with_nonzero(a, a << (count & width(a) - 1))


@scalar("s_lshr_b32", "s_lshr_b64", "s_ashr_i32", "s_ashr_i64", bitwise=True)
def s_shr(a: Int, count: u32) -> tuple[Int, bit]:
    return _with_nonzero(a, a >> (count & width(a) - 1))


@scalar
def s_bfm_b32(size: u32, start: u32) -> u32:
    return low_mask(size & 31) << (start & 31)


@scalar
def s_bfm_b64(size: u32, start: u32) -> u64:
    return low_mask(size & 63) << (start & 63)


@scalar("s_bfe_u32", "s_bfe_i32", "s_bfe_u64", "s_bfe_i64", bitwise=True)
def s_bfe(a: Int, control: u32) -> tuple[Int, bit]:
    return _with_nonzero(a, field(a, control & width(a) - 1, control >> 16 & 127))


@scalar("s_brev_b32", "s_brev_b64", bitwise=True)
def s_brev(a: Int) -> Int:
    return reverse_bits(a)


@scalar("s_bcnt0_i32_b32", "s_bcnt0_i32_b64")
def s_bcnt0(a: Int) -> tuple[u32, bit]:
    return _with_nonzero(a, popcount(like(a, ~a)))


@scalar("s_bcnt1_i32_b32", "s_bcnt1_i32_b64")
def s_bcnt1(a: Int) -> tuple[u32, bit]:
    return _with_nonzero(a, popcount(a))


@scalar("s_ff0_i32_b32", "s_ff0_i32_b64")
def s_ff0(a: Int) -> i32:
    return first_one(like(a, ~a))


@scalar("s_ff1_i32_b32", "s_ff1_i32_b64")
def s_ff1(a: Int) -> i32:
    return first_one(a)


@scalar("s_flbit_i32_b32", "s_flbit_i32_b64")
def s_flbit_unsigned(a: Int) -> i32:
    return first_one_from_top(a)


@scalar("s_flbit_i32", "s_flbit_i32_i64")
def s_flbit_signed(a: Int) -> i32:
    return sign_run(a)


@scalar(bitwise=True)
def s_sext_i32_i8(a: u32) -> i32:
    return i8(a)


@scalar(bitwise=True)
def s_sext_i32_i16(a: u32) -> i32:
    return i16(a)


@scalar("s_bitset0_b32", "s_bitset0_b64", bitwise=True)
def s_bitset0(index: u32, old: Int) -> Int:
    return old & ~(1 << (index & width(old) - 1))


@scalar("s_bitset1_b32", "s_bitset1_b64", bitwise=True)
def s_bitset1(index: u32, old: Int) -> Int:
    return old | 1 << (index & width(old) - 1)


@scalar("s_wqm_b32", "s_wqm_b64", bitwise=True)
def s_wqm(a: Int) -> tuple[Int, bit]:
    return _with_nonzero(a, ((a | a >> 1 | a >> 2 | a >> 3) & 0x1111_1111_1111_1111) * 15)


@scalar("s_quadmask_b32", "s_quadmask_b64")
def s_quadmask(a: Int) -> tuple[Int, bit]:
    quads = 0
    for quad in range(width(a) // 4):
        quads |= i64(a >> 4 * quad & 15 != 0) << quad
    return _with_nonzero(a, quads)


@scalar
def s_bitreplicate_b64_b32(a: u32) -> u64:
    doubled = 0
    for index in range(32):
        doubled |= (a >> index & 1) * 3 << 2 * index
    return doubled


@scalar(bitwise=True)
def s_pack_ll_b32_b16(low: u32, high: u32) -> u32:
    return high << 16 | low & 0xFFFF


@scalar(bitwise=True)
def s_pack_lh_b32_b16(low: u32, high: u32) -> u32:
    return high & 0xFFFF_0000 | low & 0xFFFF


@scalar(bitwise=True)
def s_pack_hh_b32_b16(low: u32, high: u32) -> u32:
    return high & 0xFFFF_0000 | low >> 16


def _define_comparison(name: str, holds: Callable[[int, int], bool]) -> None:
    def s_cmp(a: Int, b: Int) -> bit:
        return holds(a, b)

    scalar(*(f"s_cmp{k}_{name}_{kind}" for k in ("", "k") for kind in ("i32", "u32")))(s_cmp)
    if name in ("eq", "lg"):
        scalar(f"s_cmp_{name}_u64")(s_cmp)


for _name in ("eq", "gt", "ge", "lt", "le"):
    _define_comparison(_name, getattr(operator, _name))
_define_comparison("lg", operator.ne)


@scalar("s_bitcmp0_b32", "s_bitcmp0_b64")
def s_bitcmp0(a: Int, index: u32) -> bit:
    return a >> (index & width(a) - 1) & 1 == 0


@scalar("s_bitcmp1_b32", "s_bitcmp1_b64")
def s_bitcmp1(a: Int, index: u32) -> bit:
    return a >> (index & width(a) - 1) & 1 == 1
