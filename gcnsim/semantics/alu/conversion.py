"""Conversions between number formats."""

from gcnsim.semantics.bits import field
from gcnsim.semantics.floats import to_integer
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import bits_of, compiled, floor, from_bits, round_even
from gcnsim.semantics.types import Float, f16, f32, f64, i16, i32, u16, u32


@compiled
def _from_unsigned(a: int) -> float:
    """Subtract a bias as LLVM's conversion does, but avoid the -0 that rounding down leaves."""
    return abs(from_bits(0.0, bits_of(2.0**52) | a) - 2.0**52)


@vector
def v_cvt_f16_i16(a: i16) -> f16:
    return f32(a)


@vector
def v_cvt_f16_u16(a: u16) -> f16:
    return f32(i32(a))


@vector
def v_cvt_f32_i32(a: i32) -> f32:
    return f32(a)


@vector
def v_cvt_f32_u32(a: u32) -> f32:
    return _from_unsigned(a)


@vector
def v_cvt_f64_i32(a: i32) -> f64:
    return f64(a)


@vector
def v_cvt_f64_u32(a: u32) -> f64:
    return _from_unsigned(a)


def _define_byte_conversion(byte: int) -> None:
    @vector(f"v_cvt_f32_ubyte{byte}")
    def v_cvt_f32_ubyte(a: u32) -> f32:
        return i32(a >> 8 * byte & 0xFF)


for _byte in range(4):
    _define_byte_conversion(_byte)


@vector
def v_cvt_off_f32_i4(a: i32) -> f32:
    return field(a, 0, 4) / 16


@vector(passes_nans=True)
def v_cvt_f16_f32(a: f32) -> f16:
    return a


@vector("v_cvt_f32_f16", "v_cvt_f32_f64", passes_nans=True)
def v_cvt_f32_float(a: Float) -> f32:
    return a


@vector
def v_cvt_f64_f32(a: f32) -> f64:
    return a


@compiled
def _to_i32(a: float) -> int:
    return to_integer(a, -(2.0**31), 2.0**31 - 1)


@vector("v_cvt_i32_f32", "v_cvt_i32_f64")
def v_cvt_i32(a: Float) -> i32:
    return _to_i32(a)


@vector("v_cvt_u32_f32", "v_cvt_u32_f64")
def v_cvt_u32(a: Float) -> u32:
    return to_integer(a, 0.0, 2.0**32 - 1)


@vector
def v_cvt_flr_i32_f32(a: f32) -> i32:
    return _to_i32(floor(a))


@vector
def v_cvt_rpi_i32_f32(a: f32) -> i32:
    return _to_i32(floor(f64(a) + 0.5))


@vector
def v_cvt_i16_f16(a: f16) -> i16:
    return to_integer(a, -32768.0, 32767.0)


@vector
def v_cvt_u16_f16(a: f16) -> u16:
    return to_integer(a, 0.0, 65535.0)


@compiled
def to_snorm(a: float, largest: float) -> int:
    return to_integer(round_even(f64(a) * largest), -largest, largest)


@compiled
def to_unorm(a: float, largest: float) -> int:
    return to_integer(round_even(f64(a) * largest), 0.0, largest)


@vector
def v_cvt_norm_i16_f16(a: f16) -> i16:
    return to_snorm(a, 32767.0)


@vector
def v_cvt_norm_u16_f16(a: f16) -> u16:
    return to_unorm(a, 65535.0)


@vector("v_cvt_pknorm_i16_f16", "v_cvt_pknorm_i16_f32")
def v_cvt_pknorm_i16(low: Float, high: Float) -> u32:
    return u16(to_snorm(high, 32767.0)) << 16 | u16(to_snorm(low, 32767.0))


@vector("v_cvt_pknorm_u16_f16", "v_cvt_pknorm_u16_f32")
def v_cvt_pknorm_u16(low: Float, high: Float) -> u32:
    return to_unorm(high, 65535.0) << 16 | to_unorm(low, 65535.0)


@vector("v_cvt_pk_u8_f32", "v_cvt_pkaccum_u8_f32")
def v_cvt_pk_u8_f32(a: f32, byte: u32, base: u32) -> u32:
    """The manual does not say how this rounds. Mesa relies on nearest even."""
    shift = 8 * (byte & 3)
    return base & ~(0xFF << shift) | to_integer(round_even(a), 0.0, 255.0) << shift
