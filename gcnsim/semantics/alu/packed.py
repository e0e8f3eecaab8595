"""Opcodes that treat a register as several small numbers: dot products and pixel sums."""

from gcnsim.semantics.bits import clamped, field
from gcnsim.semantics.floats import flushed, from_bfloat16
from gcnsim.semantics.halves import from_half
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import compiled
from gcnsim.semantics.types import f32, f64, i32, i64, u32, u64


@compiled
def _dot(a: int, b: int, size: int) -> int:
    total = 0
    for start in range(0, 32, size):
        total += i64(field(a, start, size)) * i64(field(b, start, size))
    return total


def _define_integer_dots(count: int) -> None:
    size = 32 // count

    @vector(f"v_dot{count}_u32_u{size}")
    def unsigned(a: u32, b: u32, c: u32) -> u32:
        return _dot(a, b, size) + c

    @vector(f"v_dot{count}_i32_i{size}", f"v_dot{count}c_i32_i{size}")
    def signed(a: i32, b: i32, c: i32) -> i32:
        return _dot(a, b, size) + c


for _count in (2, 4, 8):
    _define_integer_dots(_count)


@vector("v_dot2_f32_f16", "v_dot2c_f32_f16", always_nearest=True)
def v_dot2_f32_f16(a: u32, b: u32, c: f32) -> f32:
    products = f64(from_half(a) * from_half(b))  # which is exact
    products += from_half(a >> 16) * from_half(b >> 16)
    return flushed(f32(products + flushed(c)))


@vector("v_dot2_f32_bf16", "v_dot2c_f32_bf16", always_nearest=True)
def v_dot2_f32_bf16(a: u32, b: u32, c: f32) -> f32:
    products = f64(from_bfloat16(a & 0xFFFF)) * f64(from_bfloat16(b & 0xFFFF))
    products += f64(from_bfloat16(a >> 16)) * f64(from_bfloat16(b >> 16))
    return flushed(f32(products + flushed(c)))


@vector
def v_lerp_u8(a: u32, b: u32, round_up: u32) -> u32:
    result = 0
    for start in range(0, 32, 8):
        total = field(a, start, 8) + field(b, start, 8) + field(round_up, start, 1)
        result |= i64(total >> 1) << start
    return result


@compiled
def _differences(a: int, reference: int, size: int, skip_zeros: bool) -> int:
    total = 0
    for start in range(0, 32, size):
        wanted = i64(field(reference, start, size))
        if wanted or not skip_zeros:
            total += abs(i64(field(a, start, size)) - wanted)
    return total


@vector
def v_sad_u8(a: u32, b: u32, c: u32) -> u32:
    return _differences(a, b, 8, False) + c


@vector
def v_sad_hi_u8(a: u32, b: u32, c: u32) -> u32:
    return (_differences(a, b, 8, False) << 16) + c


@vector
def v_sad_u16(a: u32, b: u32, c: u32) -> u32:
    return _differences(a, b, 16, False) + c


@vector
def v_sad_u32(a: u32, b: u32, c: u32) -> u32:
    return _differences(a, b, 32, False) + c


@vector
def v_msad_u8(a: u32, b: u32, c: u32) -> u32:
    return _differences(a, b, 8, True) + c


@compiled
def _sliding_differences(window: int, b: int, sums: int, skip_zeros: bool, clamp: int) -> int:
    result = 0
    for step in range(4):
        total = _differences(u32(window >> 8 * step), b, 8, skip_zeros)
        total += i64(field(sums, 16 * step, 16))
        result |= (clamped(total, 0, 0xFFFF) if clamp else total & 0xFFFF) << 16 * step
    return result


@vector
def v_qsad_pk_u16_u8(window: u64, b: u32, sums: u64, clamp: u32) -> u64:
    return _sliding_differences(window, b, sums, False, clamp)


@vector
def v_mqsad_pk_u16_u8(window: u64, b: u32, sums: u64, clamp: u32) -> u64:
    return _sliding_differences(window, b, sums, True, clamp)
