"""Number formats by the names in mnemonics, with ml_dtypes as the oracle for the small ones."""

import ml_dtypes
import numpy as np

_DTYPES = {
    **{"f64": np.float64, "f32": np.float32, "xf32": np.float32, "f16": np.float16},
    **{"i8": np.int8, "i32": np.int32, "bf16": ml_dtypes.bfloat16},
    **{"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2},
    **{"fp6": ml_dtypes.float6_e2m3fn, "bf6": ml_dtypes.float6_e3m2fn},
    "fp4": ml_dtypes.float4_e2m1fn,
}
_ON_GFX942 = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}


def bits_in(format):
    return int(format.lstrip("bfipx"))


def dtype_of(format, target=None):
    return np.dtype((_DTYPES | _ON_GFX942 if target == "gfx942" else _DTYPES)[format])


def codes_of(values, format, target=None):
    dtype = dtype_of(format, target)
    return np.asarray(values, float).astype(dtype).view(f"u{dtype.itemsize}").astype(np.uint64)


def values_of(codes, format, target=None):
    dtype = dtype_of(format, target)
    return np.asarray(codes).astype(f"u{dtype.itemsize}").view(dtype).astype(float)


def packed(codes, bits):
    """Rows of dwords, from a row of codes for each item. The first item has the lowest bits."""
    shifts = np.arange(bits, dtype=np.uint64)[:, None]
    each_bit = (np.asarray(codes, np.uint64)[:, None] >> shifts & 1).reshape(-1, 64)
    padded = np.pad(each_bit, ((0, -len(each_bit) % 32), (0, 0))).astype(np.uint8)
    return np.packbits(padded.T, axis=1, bitorder="little").copy().view(np.uint32).T


def unpacked(rows, bits):
    each_bit = np.unpackbits(rows.T.copy().view(np.uint8), axis=1, bitorder="little").T
    shifts = np.arange(bits, dtype=np.uint64)[:, None]
    return (each_bit.reshape(-1, bits, 64).astype(np.uint64) << shifts).sum(1, dtype=np.uint64)
